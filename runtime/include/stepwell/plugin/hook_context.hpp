#pragma once

#include <optional>
#include <stepwell/plugin/context.hpp>

namespace stepwell::kit {

enum class Stage { batch = SW_STAGE_BATCH, gradients, scan, decide, update, after, commit };

inline Tensor tensor_of(const sw_named* named) { return Tensor(*named->tensor); }

// What hooks have beyond ops: named tensors, parameters and stages.
class HookContext : public Context {
 public:
  using Context::Context;

  const sw_binding* bindings() const { return context_->bindings; }
  Statistics* statistics() const { return static_cast<Statistics*>(context_->statistics); }

  const sw_named* find(const std::string& name) const {
    return host_->find(context_, name.c_str());
  }
  Tensor need(const std::string& name) const {
    const sw_named* named = find(name);
    require(named != nullptr, "needs the tensor '", name,
            "', which neither the caller nor an earlier hook provides");
    return tensor_of(named);
  }
  const sw_named& tensor(int32_t id) const { return *host_->named(context_, id); }
  std::vector<const sw_named*> tensors() const { return collect(host_->named); }
  std::vector<const sw_parameter*> parameters() const { return collect(host_->parameter); }

  // The parameters that the options `params` and `exclude` select.
  std::vector<const sw_parameter*> selected_parameters() const {
    return select(parameters(), "params", [](auto* parameter) { return parameter->weight->name; });
  }

  // The items whose names match the option `include` and not the option `exclude`. A pattern
  // that matches nothing is a mistake.
  template <class Item, class NameOf>
  std::vector<Item> select(std::vector<Item> items, const char* include, NameOf name_of) const {
    const auto wanted = option(include).strings();
    const auto unwanted = option("exclude").strings();
    for (const auto& patterns : {wanted, unwanted}) {
      for (const std::string& pattern : patterns) {
        const auto hit = [&](const Item& item) { return matches(pattern, name_of(item)); };
        require(pattern == "*" || std::any_of(items.begin(), items.end(), hit), "the pattern '",
                pattern, "' matches nothing that this hook can use");
      }
    }
    std::erase_if(items, [&](const Item& item) {
      return !matches_any(wanted, name_of(item)) || matches_any(unwanted, name_of(item));
    });
    return items;
  }

  // The one hook of a type, if the config lists it.
  std::optional<HookContext> hook(const char* type) const {
    require(host_->hook(context_, type, 1) == nullptr, "only one '", type, "' hook can be listed");
    sw_context* found = host_->hook(context_, type, 0);
    return found ? std::optional(HookContext(found)) : std::nullopt;
  }

  // While declaring.
  Tensor provide(const std::string& name, DType dtype, const Shape& shape, uint32_t roles,
                 const void* initial = nullptr) const {
    return provide({sizeof(sw_declaration), name.c_str(), static_cast<int32_t>(dtype), roles,
                    SW_PLAIN, nullptr, shape.data(), static_cast<int32_t>(shape.size()), initial});
  }
  // Zeroed state that follows a parameter into checkpoints. `extent` is SW_PER_ELEMENT or a kin.
  Tensor provide_state(const std::string& name, DType dtype, int32_t extent,
                       const sw_parameter* parameter, uint32_t roles = 0) const {
    return provide({sizeof(sw_declaration), name.c_str(), static_cast<int32_t>(dtype),
                    roles | SW_ROLE_SAVED, extent, parameter, nullptr, 0, nullptr});
  }
  void claim(const sw_parameter* parameter, double largest_gradient) const {
    throw_status(host_->claim(context_, parameter, largest_gradient));
  }
  void slice(const sw_parameter* parameter, const std::vector<sw_slice>& slices) const {
    throw_status(
        host_->slice(context_, parameter, slices.data(), static_cast<int32_t>(slices.size())));
  }

  // While planning.
  Tensor output(const std::string& name) const {
    return tensor_of(ask(host_->output, name.c_str()));
  }
  void schedule(Stage stage, Task task) const {
    throw_status(host_->schedule(context_, static_cast<int32_t>(stage), to_abi(std::move(task))));
  }

  // listener(probe, binding, stream)
  template <class Listener>
  void on_probe(Listener listener) const {
    listen(
        std::move(listener), &sw_listener::probe,
        [](void* self, const sw_named* probe, const sw_binding* binding, Stream stream) {
          return catch_status([&] { (*static_cast<Listener*>(self))(*probe, *binding, stream); });
        });
  }
  // listener(record)
  template <class Listener>
  void on_record(Listener listener) const {
    listen(std::move(listener), &sw_listener::record, [](void* self, const sw_record* record) {
      return catch_status([&] { (*static_cast<Listener*>(self))(*record); });
    });
  }
  // listener(gradient, stream)
  template <class Listener>
  void on_ready(Listener listener) const {
    listen(std::move(listener), &sw_listener::ready,
           [](void* self, const sw_named* gradient, Stream stream) {
             return catch_status([&] { (*static_cast<Listener*>(self))(*gradient, stream); });
           });
  }

  void annotate(int32_t id, const std::string& text) const {
    host_->annotate(context_, id, text.c_str());
  }

 private:
  template <class Listener, class Function>
  void listen(Listener listener, Function sw_listener::* event,
              std::type_identity_t<Function> call) const {
    sw_listener abi{sizeof(sw_listener),
                    new Listener(std::move(listener)),
                    nullptr,
                    nullptr,
                    nullptr,
                    [](void* self) { delete static_cast<Listener*>(self); }};
    abi.*event = call;
    throw_status(host_->listen(context_, &abi));
  }

  Tensor provide(const sw_declaration& declaration) const {
    return tensor_of(ask(host_->provide, &declaration));
  }

  template <class Item>
  std::vector<const Item*> collect(const Item* (*at)(sw_context*, int32_t)) const {
    std::vector<const Item*> items;
    while (const Item* item = at(context_, static_cast<int32_t>(items.size()))) {
      items.push_back(item);
    }
    return items;
  }
};

}  // namespace stepwell::kit
