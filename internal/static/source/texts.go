package source

import (
	"go/ast"
	"go/constant"
	"go/printer"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
)

// The limits of the texts that are kept for one function.
const (
	maxDoc            = 1000 // bytes
	maxSignature      = 400
	maxSourceLiteral  = 300
	maxSourceLiterals = 200 // in number
)

func describeFunc(fset *token.FileSet, name string, file *ast.File, fn *ast.FuncDecl) declaration {
	var signature strings.Builder
	// With no positions to follow, the printer puts all parameters on one line.
	_ = printer.Fprint(&signature, token.NewFileSet(), &ast.FuncDecl{Recv: fn.Recv, Name: fn.Name, Type: fn.Type})
	start := fset.Position(fn.Pos())
	return declaration{
		Name: name, File: filepath.Base(start.Filename), Line: start.Line, EndLine: fset.Position(fn.End()).Line,
		Doc: oneLine(fn.Doc.Text(), maxDoc), Signature: oneLine(signature.String(), maxSignature),
		Generated: ast.IsGenerated(file),
	}
}

// oneLine returns at most limit bytes of text, with single spaces between words.
func oneLine(text string, limit int) string {
	return clipText(strings.Join(strings.Fields(text), " "), limit)
}

func clipText(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// addErrorTexts records the messages of a package's variables such as
// errors.New("closed"). The binary has those in the package's initialiser, but
// whoever searches for one wants the functions that use it.
func (l *lister) addErrorTexts(c *checkedPackage) {
	failure := types.Universe.Lookup("error").Type()
	for _, initializer := range c.info.InitOrder {
		call, ok := initializer.Rhs.(*ast.CallExpr)
		if !ok || !types.Identical(initializer.Lhs[0].Type(), failure) {
			continue
		}
		for _, arg := range call.Args {
			if text, ok := stringValue(c.info, arg); ok {
				l.errorTexts[initializer.Lhs[0]] = text
				break
			}
		}
	}
}

func stringValue(info *types.Info, e ast.Expr) (string, bool) {
	value := info.Types[e].Value
	if value == nil || value.Kind() != constant.String {
		return "", false
	}
	return constant.StringVal(value), true
}

// addLiteral records the text that an expression stands for, and reports whether it has one.
func (b *funcVisitor) addLiteral(e ast.Expr) bool {
	text, ok := stringValue(b.pkg.info, e)
	if name, isName := e.(*ast.Ident); isName && !ok {
		text, ok = b.errorTexts[b.pkg.info.Uses[name]]
	}
	f := &b.Funcs[b.id]
	text = clipText(text, maxSourceLiteral)
	if len(strings.TrimSpace(text)) > 1 && len(f.Literals) < maxSourceLiterals && !slices.Contains(f.Literals, text) {
		f.Literals = append(f.Literals, text)
	}
	return ok
}
