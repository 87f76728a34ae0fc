// Each optimizer in float64, written from PyTorch's documentation or from its paper.
#pragma once

#include <numeric>

#include "support/numbers.hpp"

namespace test {

class Reference {
 public:
  using Settings = std::map<std::string, double>;

  Reference(std::string type, Settings settings, Values initial)
      : weights(std::move(initial)), type_(std::move(type)), settings_(std::move(settings)) {
    m_ = v_ = extra_ = Values(weights.size());
  }

  std::string yaml() const {
    std::string text = "{type: " + type_;
    for (const auto& [key, value] : settings_) {
      const bool is_flag =
          key == "amsgrad" || key == "maximize" || key == "nesterov" || key == "centered";
      if (!key.starts_with("beta"))
        text += ", " + key + ": " + (is_flag ? "true" : sw::concat(value));
    }
    if (settings_.contains("beta1"))
      text += sw::concat(", betas: [", get("beta1"), ", ", get("beta2"), "]");
    return text + "}";
  }

  void step(Values gradients) {
    ++t_;
    for (double& gradient : gradients) gradient *= get("maximize") != 0 ? -1 : 1;
    if (type_ == "lamb") return lamb(gradients);
    const auto rule = type_ == "sgd"       ? &Reference::sgd
                      : type_ == "adagrad" ? &Reference::adagrad
                      : type_ == "rmsprop" ? &Reference::rmsprop
                      : type_ == "lion"    ? &Reference::lion
                                           : &Reference::adam;
    (this->*rule)(gradients);
  }

  Values weights;

 private:
  double get(const std::string& key, double fallback = 0) const {
    return settings_.contains(key) ? settings_.at(key) : fallback;
  }

  void adam(const Values& gradients) {
    const bool decoupled = type_ == "adamw";
    const double lr = get("lr", 1e-3), b1 = get("beta1", 0.9), b2 = get("beta2", 0.999);
    const double decay = get("weight_decay", decoupled ? 0.01 : 0), eps = get("eps", 1e-8);
    const double bias1 = 1 - std::pow(b1, t_), bias2 = 1 - std::pow(b2, t_);
    const bool amsgrad = get("amsgrad") != 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const double g = gradients[i] + (decoupled ? 0 : decay * weights[i]);
      if (decoupled) weights[i] -= lr * decay * weights[i];
      m_[i] = b1 * m_[i] + (1 - b1) * g;
      v_[i] = b2 * v_[i] + (1 - b2) * g * g;
      extra_[i] = amsgrad ? std::max(extra_[i], v_[i]) : v_[i];
      weights[i] -= lr * (m_[i] / bias1) / (std::sqrt(extra_[i] / bias2) + eps);
    }
  }

  void sgd(const Values& gradients) {
    const double lr = get("lr", 1e-3), mu = get("momentum"), tau = get("dampening"),
                 decay = get("weight_decay");
    const bool nesterov = get("nesterov") != 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      double g = gradients[i] + decay * weights[i];
      if (mu != 0) {
        m_[i] = t_ > 1 ? mu * m_[i] + (1 - tau) * g : g;
        g = nesterov ? g + mu * m_[i] : m_[i];
      }
      weights[i] -= lr * g;
    }
  }

  void adagrad(const Values& gradients) {
    const double lr = get("lr", 1e-2) / (1 + (t_ - 1) * get("lr_decay"));
    const double decay = get("weight_decay"), initial = get("initial_accumulator_value");
    for (size_t i = 0; i < weights.size(); ++i) {
      const double g = gradients[i] + decay * weights[i];
      v_[i] += g * g;
      weights[i] -= lr * g / (std::sqrt(initial + v_[i]) + 1e-10);
    }
  }

  void rmsprop(const Values& gradients) {
    const double lr = get("lr", 1e-2), alpha = get("alpha", 0.99), mu = get("momentum"),
                 decay = get("weight_decay");
    const bool centered = get("centered") != 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const double g = gradients[i] + decay * weights[i];
      v_[i] = alpha * v_[i] + (1 - alpha) * g * g;
      if (centered) m_[i] = alpha * m_[i] + (1 - alpha) * g;
      extra_[i] = mu * extra_[i] + g / (std::sqrt(v_[i] - m_[i] * m_[i]) + 1e-8);
      weights[i] -= lr * extra_[i];
    }
  }

  void lion(const Values& gradients) {
    const double lr = get("lr", 1e-4), b1 = get("beta1", 0.9), b2 = get("beta2", 0.99),
                 decay = get("weight_decay");
    for (size_t i = 0; i < weights.size(); ++i) {
      const double c = b1 * m_[i] + (1 - b1) * gradients[i];
      weights[i] -= lr * ((c > 0 ? 1 : 0) - (c < 0 ? 1 : 0) + decay * weights[i]);
      m_[i] = b2 * m_[i] + (1 - b2) * gradients[i];
    }
  }

  void lamb(const Values& gradients) {
    const double b1 = get("beta1", 0.9), b2 = get("beta2", 0.999),
                 decay = get("weight_decay", 0.01);
    const double bias1 = 1 - std::pow(b1, t_), bias2 = 1 - std::pow(b2, t_);
    for (size_t i = 0; i < weights.size(); ++i) {
      m_[i] = b1 * m_[i] + (1 - b1) * gradients[i];
      v_[i] = b2 * v_[i] + (1 - b2) * gradients[i] * gradients[i];
      extra_[i] = m_[i] / bias1 / (std::sqrt(v_[i] / bias2) + 1e-6) + decay * weights[i];
    }
    const auto norm = [](const Values& x) {
      return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
    };
    const double rate = get("lr", 1e-3) *
                        (norm(weights) > 0 && norm(extra_) > 0 ? norm(weights) / norm(extra_) : 1);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] -= rate * extra_[i];
  }

  std::string type_;
  Settings settings_;
  Values m_, v_, extra_;
  double t_ = 0;
};

}  // namespace test
