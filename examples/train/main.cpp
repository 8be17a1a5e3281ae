// Trains a classifier on Fashion-MNIST. Forward, backward and update are one compiled graph.
#include <zlib.h>

#include <chrono>
#include <dyn/checkpoint.hpp>
#include <dyn/lr_scheduler.hpp>
#include <iomanip>
#include <iostream>

#include "idx_file.hpp"
#include "interruption.hpp"
#include "progress_bar.hpp"
#include "ranks.hpp"
#include "settings.hpp"

namespace {

namespace nn = dyn::nn;
using floats = dyn::tensor<float>;
using indices = dyn::tensor<std::int64_t>;

floats activate(const floats& x) { return relu(x); }
floats pool(const floats& x) { return max_pool2d(relu(x), 2); }
floats to_rows(const floats& x) { return flatten(x, 1); }

nn::sequential make_mlp() {
  return nn::sequential(to_rows, nn::linear(image_side * image_side, 256), activate, nn::linear(256, 128),
                        activate, nn::linear(128, class_count));
}

nn::sequential make_cnn() {
  return nn::sequential(nn::conv2d(1, 32, 3, 1, "same"), pool, nn::conv2d(32, 64, 3, 1, "same"), pool,
                        to_rows, nn::linear(64 * 7 * 7, class_count));
}

struct data_set {
  dyn::tensor<std::uint8_t> pixels;
  indices labels;
  unsigned long checksum;

  explicit data_set(const labelled_images& data)
      : pixels(dyn::from(data.pixels, {data.labels.size(), 1, image_side, image_side})),
        labels(dyn::cast<std::int64_t>(dyn::from(data.labels))),
        checksum(crc32_z(crc32_z(0, data.pixels.data(), data.pixels.size()), data.labels.data(),
                         data.labels.size())) {}

  std::int64_t size() const { return labels.size(0); }
  /// These images, scaled by Fashion-MNIST's mean and deviation, and their labels.
  std::pair<floats, indices> batch(const indices& rows) const {
    return {(dyn::cast<float>(index_select(pixels, 0, rows)) - 73) / 90, index_select(labels, 0, rows)};
  }
};

/// The settings that change the training steps. A run cannot resume from a checkpoint where one differs.
dyn::checkpoint_settings choices_of(const settings& chosen, const data_set& training, const ranks& team) {
  return {{"--model", chosen.model},
          {"--epochs", std::to_string(chosen.epochs)},
          {"--batch-size", std::to_string(chosen.batch_size)},
          {"the data's checksum", std::to_string(training.checksum)},
          {"the number of ranks", std::to_string(team.size())}};
}

void train(const settings& chosen) {
  const dyn::device device = chosen.device;
  dyn::options whole_graph{.fullgraph = true};
  if (device != dyn::device()) whole_graph.device = device;  // which uploads the data sets once
  const data_set training(read_images(chosen.data, "train")), test(read_images(chosen.data, "t10k"));
  dyn::manual_seed(0);  // every rank shuffles alike, and takes its own share of each batch
  const nn::sequential model = chosen.model == "cnn" ? make_cnn() : make_mlp();
  dyn::to(model, device);
  const ranks team(model);
  const std::int64_t share = std::min<std::int64_t>(chosen.batch_size, training.size()) / team.size();
  if (share == 0) throw std::runtime_error("a batch must have at least one image for each rank");
  const std::int64_t steps = training.size() / (share * team.size());
  const std::int64_t planned = steps * chosen.epochs;

  const dyn::optim::adam opt(dyn::parameters(model), {.lr = 2e-3});
  const dyn::optim::linear_lr schedule(opt, 1, 0, planned);
  const auto step = dyn::compile(
      [&](const indices& rows) {
        const auto [images, labels] = training.batch(rows);
        const floats loss = cross_entropy(model(images), labels);
        loss.backward();
        team.average_gradients();
        opt.step();
        opt.zero_grad();  // nothing holds the gradients now, so the graph need not keep them
        return team.average(loss);
      },
      whole_graph);
  const auto count_right = dyn::compile(
      [&](const indices& rows) -> indices {
        const dyn::no_grad untracked;
        const auto [images, labels] = test.batch(rows);
        return sum(argmax(model(images), 1) == labels);
      },
      whole_graph);
  const auto start = std::chrono::steady_clock::now();
  const auto report = [&](const std::string& title, double loss) {
    std::int64_t right = 0;
    for (const indices& rows : split(dyn::arange<std::int64_t>(0, test.size()), 100))
      right += count_right(rows).item();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << std::fixed << title << "  loss " << std::setprecision(4) << loss << "  test accuracy "
              << std::setprecision(2) << 100.0 * right / test.size() << "%  " << std::setprecision(1)
              << time.count() << " s\n"
              << std::flush;
  };

  // To resume within an epoch, a checkpoint needs these two beside the schedule's count of steps.
  const dyn::buffer<std::int64_t> order =
      dyn::zeros<std::int64_t>({training.size()});  // of this epoch's images
  double total_loss = 0;                            // of this epoch
  const std::filesystem::path& file = chosen.checkpoint;
  const dyn::checkpoint_settings choices = choices_of(chosen, training, team);
  dyn::generator& random = dyn::default_generator();
  const bool resumes = !file.empty() && std::filesystem::exists(file), leads = team.rank() == 0;
  if (resumes) dyn::load_checkpoint(file, choices, model, opt, schedule, random, order, total_loss);
  const auto save = [&] {
    if (leads && !file.empty())
      dyn::save_checkpoint(file, choices, model, opt, schedule, random, order, total_loss);
  };
  if (team.any(resumes) && team.any(!resumes)) throw std::runtime_error("every rank must see the checkpoint");
  if (!file.empty()) catch_interruptions();
  if (!resumes) save();  // a path that cannot be written shows before any work is lost
  std::int64_t done = schedule.last_epoch();
  if (leads && resumes) std::cout << "resuming after step " << done << " of " << planned << '\n';

  const std::int64_t last = std::min<std::int64_t>(planned, chosen.stop_after.value_or(planned));
  for (bool stops = done >= last; !stops;) {
    const std::int64_t epoch = done / steps;
    const std::string title = "epoch " + std::to_string(epoch + 1) + "/" + std::to_string(chosen.epochs);
    std::int64_t k = done % steps;
    if (k == 0) {
      order.assign(dyn::randperm(training.size()));
      total_loss = 0;
    }
    for (progress_bar bar(title, steps); k < steps && !stops; ++k) {
      total_loss += step(narrow(order, 0, (k * team.size() + team.rank()) * share, share)).item();
      schedule.step();
      if (leads) bar.show(k + 1, total_loss / (k + 1));
      stops = ++done == last || (!file.empty() && team.any(interruption != 0));
    }
    save();
    if (leads && k == steps) report(title, total_loss / steps);
  }
  if (!leads) return;
  std::cout << step.stats().calls << " steps on " << team.size() << (team.size() == 1 ? " rank" : " ranks")
            << "; graphs compiled: " << step.stats().compiles << '\n';
  if (done < planned)
    std::cout << "stopped after step " << done << " of " << planned
              << "; run it with the same --checkpoint to go on\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const settings chosen = parse_settings({argv, argv + argc});
    if (chosen.wants_help)
      std::cout << usage << '\n';
    else
      train(chosen);
    return interruption != 0 ? 128 + interruption : 0;  // as a shell reports a signal
  } catch (const std::exception& error) {
    return report_error(error, usage);
  }
}
