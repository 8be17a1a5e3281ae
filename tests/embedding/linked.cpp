// A strong reference to the library's function. The test cases have only a weak one, so without this the
// linker would drop the library.
struct plugin;
extern "C" const plugin* dyn_test_plugin();

[[gnu::used]] const auto needs_the_library = &dyn_test_plugin;
