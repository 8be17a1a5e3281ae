// All that a run needs to go on as if it had never stopped, in one safetensors file.
#pragma once

#include <dyn/safetensors.hpp>
#include <stdexcept>

/// The place in the data.
struct progress {
  dyn::buffer<std::int64_t> steps;  // of all epochs
  dyn::buffer<std::int64_t> order;  // of this epoch's images
  dyn::buffer<double> total_loss;   // of this epoch
  DYN_MODULE(progress, steps, order, total_loss);

  explicit progress(std::int64_t images)
      : steps(dyn::zeros<std::int64_t>({})),
        order(dyn::zeros<std::int64_t>({images})),
        total_loss(dyn::zeros<double>({})) {}
};

class checkpoint {
 public:
  using texts = std::map<std::string, std::string>;

  /// `choices` are those that a run must share with the one that it continues. An empty path saves nothing.
  checkpoint(std::filesystem::path path, texts choices, dyn::nn::sequential model, dyn::optim::adam opt,
             progress place)
      : path_(std::move(path)),
        choices_(std::move(choices)),
        model_(std::move(model)),
        opt_(std::move(opt)),
        place_(std::move(place)) {}

  void save() const {
    if (path_.empty()) return;
    dyn::tensor_map all;
    for_each_part([&](const std::string& prefix, const auto& part) {
      for (const auto& [key, value] : dyn::state_dict(part)) all[prefix + key] = value;
    });
    dyn::save_safetensors(path_, all, choices_);
  }

  /// Returns whether there was a file.
  bool load() const {
    if (path_.empty() || !std::filesystem::exists(path_)) return false;
    check_choices(dyn::load_safetensors_metadata(path_));
    const dyn::tensor_map all = dyn::load_safetensors(path_, dyn::file_access::copy);
    for_each_part([&](const std::string& prefix, auto& part) {
      dyn::tensor_map own;
      for (const auto& [key, value] : all) {
        if (key.starts_with(prefix)) own[key.substr(prefix.size())] = value;
      }
      dyn::load_state_dict(part, own);
    });
    if (place_.steps.item() < 0) refuse("is damaged");
    return true;
  }

 private:
  template <class Visit>
  void for_each_part(Visit visit) const {
    visit("model.", model_);
    visit("optimizer.", opt_);
    visit("generator.", dyn::default_generator());
    visit("progress.", place_);
  }

  void check_choices(const texts& saved) const {
    std::string differences;
    for (const auto& [name, value] : choices_) {
      if (!saved.contains(name)) refuse("is not a checkpoint of this trainer");
      if (saved.at(name) != value)
        differences.append("\n  ")
            .append(name)
            .append(" was ")
            .append(saved.at(name))
            .append(", now ")
            .append(value);
    }
    if (!differences.empty()) refuse("is from another run:" + differences);
  }
  [[noreturn]] void refuse(const std::string& problem) const {
    throw std::runtime_error(path_.string() + " " + problem + "\nTo start anew, name another file.");
  }

  std::filesystem::path path_;
  texts choices_;
  dyn::nn::sequential model_;
  dyn::optim::adam opt_;
  progress place_;
};
