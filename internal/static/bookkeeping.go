package static

// Bookkeeping reports whether calls of a function are the compiler's own, such
// as stack checks and write barriers, and tell a reader of the caller nothing.
func Bookkeeping(function string) bool { return roleOf(function) == bookkeeping }
