// A Clang plugin for scripts/lint. clang-tidy 14 searches every declaration of the
// system's headers and then discards what it found there, which is most of its time. This hides
// them from the search. A check can still follow a call or a type of ours into them.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

// bugprone-forward-declaration-namespace looks for such a class among the system's too.
bool declares_unused_class(const clang::Decl* declaration) {
  if (const auto* space = llvm::dyn_cast<clang::NamespaceDecl>(declaration))
    return llvm::any_of(space->decls(), declares_unused_class);
  const auto* record = llvm::dyn_cast<clang::CXXRecordDecl>(declaration);
  return record != nullptr && !record->hasDefinition() && !record->isReferenced();
}

class OwnCodeOnly : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> own;
    for (clang::Decl* each : context.getTranslationUnitDecl()->noload_decls()) {
      if (!context.getSourceManager().isInSystemHeader(each->getLocation())) own.push_back(each);
    }
    if (llvm::none_of(own, declares_unused_class)) context.setTraversalScope(own);
  }
};

class BeforeTheChecks : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<OwnCodeOnly>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<BeforeTheChecks> kPlugin("own-code-only", "");

}  // namespace
