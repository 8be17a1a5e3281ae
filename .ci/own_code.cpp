// A plug-in that keeps clang-tidy's checks to the code that it reports on. Without it they walk all of Eigen
// and the standard library in each file, which takes ten times as long as the parsing.
#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

namespace {

namespace tidy = clang::tidy;
using clang::ast_matchers::MatchFinder;

class own_code final : public tidy::ClangTidyCheck {
 public:
  own_code(llvm::StringRef name, tidy::ClangTidyContext* context)
      : ClangTidyCheck(name, context),
        excluded_(context->getOptions().ExcludeHeaderFilterRegex.value_or("")) {}

  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  /// The unit is matched before anything in it is visited.
  void check(const MatchFinder::MatchResult& match) override {
    const clang::SourceManager& sources = *match.SourceManager;
    std::vector<clang::Decl*> scope;
    for (clang::Decl* each : match.Context->getTranslationUnitDecl()->decls()) {
      const clang::SourceLocation place = sources.getExpansionLoc(each->getLocation());
      if (place.isInvalid() || sources.isInSystemHeader(place)) continue;
      if (excluded_.empty() || !sources.getFilename(place).contains(excluded_)) scope.push_back(each);
    }
    match.Context->setTraversalScope(scope);
  }

 private:
  std::string excluded_;  // a part of a path
};

struct plugin final : tidy::ClangTidyModule {
  void addCheckFactories(tidy::ClangTidyCheckFactories& all) override {
    all.registerCheck<own_code>("dyn-own-code");
  }
};

const tidy::ClangTidyModuleRegistry::Add<plugin> registration("dyn", "Visits only the project's own code.");

}  // namespace
