#pragma once

#include <stepwell/abi.h>

#include <sstream>
#include <stdexcept>
#include <stepwell/attributes.hpp>
#include <string>

namespace stepwell {

class SW_API Error : public std::runtime_error {
 public:
  enum class Kind {
    internal = SW_ERROR_INTERNAL,  // The device, the disk or a plugin failed.
    input = SW_ERROR_INPUT,        // A config, a file or an argument is wrong.
    fault = SW_ERROR_FAULT,        // The device found bad numbers, and the run has halted.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

// Text with its control characters escaped, so that it stays on one line of a log or a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const char c : text) {
    const bool is_control = (c >= 0 && c < ' ') || c == 0x7f;
    result +=
        is_control ? std::string{'\\', 'x', kDigits[c / 16], kDigits[c % 16]} : std::string{c};
  }
  return result;
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(Error::Kind::input, concat(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) refuse(parts...);
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(Error::Kind::internal, concat(parts...));
}

// The two halves of carrying an exception across the C boundary.
template <class Body>
sw_status catch_status(const Body& body) noexcept {
  thread_local std::string message;
  try {
    body();
    return {SW_OK, nullptr};
  } catch (const Error& error) {
    message = error.what();
    return {static_cast<int32_t>(error.kind()), message.c_str()};
  } catch (const std::exception& error) {
    message = error.what();
    return {SW_ERROR_INTERNAL, message.c_str()};
  } catch (...) {
    return {SW_ERROR_INTERNAL, "unknown exception"};
  }
}

inline void throw_status(sw_status status) {
  if (status.code == SW_OK) return;
  throw Error(Error::Kind{status.code}, status.message ? status.message : "no reason was given");
}

}  // namespace stepwell
