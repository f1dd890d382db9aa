package source

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

// exposeReceives works round package vta, which loses the value of a receive that
// also reports whether the channel is open. It adds a plain receive to each range
// over a channel, and turns "v, ok = <-c" into "v, ok = <-c, true".
func exposeReceives(c *checkedPackage) {
	// receive returns "<-channel", or nil if what that gives cannot be called.
	receive := func(channel ast.Expr) ast.Expr {
		if t := c.info.TypeOf(channel); t != nil {
			if t, ok := t.Underlying().(*types.Chan); ok && holdsCallable(t.Elem(), 0) {
				plain := &ast.UnaryExpr{OpPos: channel.Pos(), Op: token.ARROW, X: channel}
				c.info.Types[plain] = types.TypeAndValue{Type: t.Elem()}
				return plain
			}
		}
		return nil
	}
	split := func(variables int, values []ast.Expr) []ast.Expr {
		if variables != 2 || len(values) != 1 {
			return values
		}
		if unary, ok := ast.Unparen(values[0]).(*ast.UnaryExpr); ok {
			if plain := receive(unary.X); plain != nil {
				open := &ast.Ident{NamePos: unary.Pos(), Name: "true"}
				c.info.Types[open] = types.TypeAndValue{Type: types.Typ[types.Bool], Value: constant.MakeBool(true)}
				return []ast.Expr{plain, open}
			}
		}
		return values
	}
	inSelect := map[ast.Stmt]bool{}
	for _, file := range c.files {
		for node := range ast.Preorder(file) {
			switch n := node.(type) {
			case *ast.CommClause:
				inSelect[n.Comm] = true
			case *ast.AssignStmt:
				if !inSelect[n] {
					n.Rhs = split(len(n.Lhs), n.Rhs)
				}
			case *ast.DeclStmt:
				for _, spec := range n.Decl.(*ast.GenDecl).Specs {
					if v, ok := spec.(*ast.ValueSpec); ok {
						v.Values = split(len(v.Names), v.Values)
					}
				}
			case *ast.RangeStmt:
				if plain := receive(n.X); plain != nil && n.Key != nil {
					again := &ast.AssignStmt{Lhs: []ast.Expr{n.Key}, Tok: token.ASSIGN, Rhs: []ast.Expr{plain}}
					n.Body.List = slices.Insert(n.Body.List, 0, ast.Stmt(again))
				}
			}
		}
	}
}
