package source

import "go/types"

// A dispatch is a method called through an interface.
type dispatch struct {
	through types.Type
	method  *types.Func
}

// eachMethod visits the methods of the concrete types that a scope declares,
// promoted ones included.
func eachMethod(scope *types.Scope, visit func(*types.Named, types.Object)) {
	for _, name := range scope.Names() {
		declared, isType := scope.Lookup(name).(*types.TypeName)
		if !isType || declared.IsAlias() {
			continue
		}
		if named, ok := declared.Type().(*types.Named); ok && !types.IsInterface(named) {
			for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
				visit(named, method.Obj())
			}
		}
	}
}

// addMethodSets records which of the concrete types in a scope, and in those
// inside it, have each method.
func (l *lister) addMethodSets(scope *types.Scope) {
	eachMethod(scope, func(named *types.Named, method types.Object) {
		id := method.Id()
		l.byMethodID[id] = append(l.byMethodID[id], named)
	})
	for child := range scope.Children() {
		l.addMethodSets(child)
	}
}

// implementations returns the set of methods that a call of an interface's
// method can reach. The set is empty until resolveDispatches fills it.
func (l *lister) implementations(through types.Type, method *types.Func) int32 {
	key := dispatch{through, method}
	if _, ok := l.dispatches[key]; !ok {
		l.dispatches[key] = l.addTargets()
	}
	return l.dispatches[key]
}

// resolveDispatches runs last, because any package may implement an interface.
func (l *lister) resolveDispatches() {
	for call, set := range l.dispatches {
		iface, ok := call.through.Underlying().(*types.Interface)
		if !ok {
			continue
		}
		generic := isParameterised(call.through)
		for _, named := range l.byMethodID[call.method.Id()] {
			pointer := types.NewPointer(named)
			if !implements(pointer, iface, generic || named.TypeParams().Len() > 0) {
				continue
			}
			// A method promoted from an embedded interface only dispatches again.
			if fn := methodOf(pointer, call.method); fn != nil && !isAbstract(fn) && l.linked[linkerName(fn)] {
				l.Targets[set] = append(l.Targets[set], target{Func: l.funcNamed(linkerName(fn)), Via: methodName(named, true, fn.Name())})
			}
		}
	}
	// These would keep all the types of this stage in memory during the next.
	clear(l.dispatches)
	clear(l.byMethodID)
	clear(l.targets)
	clear(l.errorTexts)
}

// isParameterised reports whether an interface stands for many, inside generic code.
func isParameterised(t types.Type) bool {
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return true
	case *types.Named:
		for argument := range t.TypeArgs().Types() {
			if isParameterised(argument) {
				return true
			}
		}
	}
	return false
}

// implements reports whether t has the methods of iface. Where either side is
// generic, the types in a signature depend on an instantiation that is not
// known here, so only their number is compared.
func implements(t types.Type, iface *types.Interface, generic bool) bool {
	for want := range iface.Methods() {
		have := methodOf(t, want)
		if have == nil {
			return false
		}
		a, b := have.Signature(), want.Signature()
		sameCounts := a.Params().Len() == b.Params().Len() && a.Results().Len() == b.Results().Len()
		if !sameCounts || !generic && !types.Identical(a, b) {
			return false
		}
	}
	return true
}

func methodOf(t types.Type, like *types.Func) *types.Func {
	object, _, _ := types.LookupFieldOrMethod(t, false, like.Pkg(), like.Name())
	fn, _ := object.(*types.Func)
	return fn
}
