package main

import (
	"net/http"
	"os"
	"time"
)

func index(http.ResponseWriter, *http.Request)  { answer() }
func list(http.ResponseWriter, *http.Request)   { answer() }
func create(http.ResponseWriter, *http.Request) { answer() }
func remove(http.ResponseWriter, *http.Request) { answer() }

type users struct{ count int }

func (u *users) get(http.ResponseWriter, *http.Request) { u.count++; answer() }
func (u users) peek(http.ResponseWriter, *http.Request) { answer() }

type getter interface {
	get(http.ResponseWriter, *http.Request)
}

//go:noinline
func newGetter() getter { return new(users) }

type status struct{ a, b int }

func (status) ServeHTTP(http.ResponseWriter, *http.Request) { answer() }

type embedding struct {
	name string
	*status
}

//go:noinline
func newStatus() http.Handler { return &embedding{"x", &status{}} }

//go:noinline
func greet(name string, now func() time.Time) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { _, _ = name, now(); answer() }
}

func inlinedFactory(n *int) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { *n++; answer() }
}

func logged(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, r) })
}

//go:noinline
func authorized(role string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { r.Header.Set("Role", role); next(w, r) }
}

//go:noinline
func chain(h http.Handler, layers ...func(http.Handler) http.Handler) http.Handler {
	for _, layer := range layers {
		h = layer(h)
	}
	return h
}

type entry struct {
	pattern string
	handler http.HandlerFunc
}

var table = []entry{{"/table/a", list}, {"/table/b", create}, {"/table/c", remove}}

type server struct {
	mux  *http.ServeMux
	base string
}

//go:noinline
func (s *server) routes() { s.mux.HandleFunc(s.base+"/field", s.home) }

func (s *server) home(http.ResponseWriter, *http.Request) { answer() }

//go:noinline
func adminMux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/users", list)
	return mux
}

func init() { http.HandleFunc("/default", index) }

func serveStandard() {
	http.Handle("/default/status", status{})
	mux, u := http.NewServeMux(), new(users)
	mux.HandleFunc("/func", index)
	mux.HandleFunc("/pointer", u.get)
	mux.HandleFunc("/value", u.peek)
	mux.HandleFunc("/interface", newGetter().get)
	mux.HandleFunc("/closure", func(http.ResponseWriter, *http.Request) { u.count++; answer() })
	mux.Handle("/embedded", newStatus())
	mux.Handle("/factory", greet("you", time.Now))
	mux.Handle("/inlined", inlinedFactory(&u.count))
	mux.Handle("/wrapped", logged(authorized("admin", create)))
	mux.Handle("/chain", chain(http.HandlerFunc(remove), logged, logged))
	mux.Handle("/timeout", http.TimeoutHandler(http.HandlerFunc(list), time.Hour, "late"))
	var optional http.Handler = http.HandlerFunc(list)
	if len(os.Args) > 1 {
		optional = logged(optional)
	}
	mux.Handle("/optional", optional)
	mux.Handle("/admin/", http.StripPrefix("/admin", logged(adminMux())))
	mux.Handle(secret()+"/", http.StripPrefix(secret(), adminMux()))
	for _, e := range table {
		mux.Handle(e.pattern, e.handler)
	}
	for _, e := range []entry{{"/a", u.get}, {"/b", index}, {"/c", list}, {"/d", create}} {
		mux.Handle("/local"+e.pattern, e.handler)
	}
	(&server{mux, "/server"}).routes()

	// These cannot be known from the binary, and are not reported.
	mux.HandleFunc(secret()+os.Args[1], index)
	mux.Handle("/chosen", table[len(os.Args)%3].handler)
	either := index
	if len(os.Args) > 2 {
		either = list
	}
	mux.HandleFunc("/either", either)

	// A ServeMux cannot list its patterns.
	for _, path := range []string{"/default", "/default/status"} {
		report("net/http", http.DefaultServeMux, "", path)
	}
	for _, path := range []string{
		"/func", "/pointer", "/value", "/interface", "/closure", "/embedded", "/factory", "/inlined", "/wrapped",
		"/chain", "/timeout", "/optional", "/admin/users", secret() + "/users", "/table/a", "/table/b", "/table/c",
		"/local/a", "/local/b", "/local/c", "/local/d", "/server/field",
	} {
		report("net/http", mux, "", path)
	}
}
