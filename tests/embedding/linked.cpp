// Names the library's function strongly. The cases name it only weakly, for which a linker keeps no library.
struct plugin;
extern "C" const plugin* dyn_test_plugin();

[[gnu::used]] const auto needs_the_library = &dyn_test_plugin;
