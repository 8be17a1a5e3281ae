// Decodes a sound file with libsndfile, and says what is wrong with one that it cannot take.
#include "sound_file.hpp"

#include <sndfile.h>

#include <memory>
#include <stdexcept>
#include <string>

sound read_sound(const std::filesystem::path& path) {
  const auto refuse = [&](const std::string& reason) {
    throw std::runtime_error("cannot read " + path.string() + ": " + reason);
  };
  SF_INFO about{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(sf_open(path.c_str(), SFM_READ, &about), &sf_close);
  if (!file) refuse(sf_strerror(nullptr));
  if (about.frames > max_samples / about.channels)
    refuse("it is past the limit of " + std::to_string(max_samples) + " samples");
  // By default, samples from -1 to 1 would be rounded to three values, and the loudest could wrap.
  sf_command(file.get(), SFC_SET_SCALE_FLOAT_INT_READ, nullptr, SF_TRUE);
  sf_command(file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);

  sound read{{}, about.samplerate};
  read.samples.resize(about.frames, about.channels);
  const sf_count_t found = sf_readf_short(file.get(), read.samples.data(), about.frames);
  if (found <= 0) refuse("it has no samples");
  read.samples.conservativeResize(found, Eigen::NoChange);
  return read;
}
