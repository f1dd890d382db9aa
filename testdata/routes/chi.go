package main

import (
	"net/http"

	"github.com/go-chi/chi/v5"
)

func init() { frameworks = append(frameworks, serveChi) }

//go:noinline
func chiOrders(r chi.Router, u *users) {
	r.Get("/", list)
	r.With(logged).Delete("/{id}", u.get)
}

//go:noinline
func chiAdmin() http.Handler {
	r := chi.NewRouter()
	r.Use(logged)
	r.Put("/flags", create)
	return r
}

type chiModule struct{ name string }

func (m *chiModule) mount(r chi.Router) { r.Patch("/module", m.patch) }

func (m *chiModule) patch(http.ResponseWriter, *http.Request) { answer() }

type module interface{ attach(chi.Router) }

type otherModule struct{ name string }

func (*otherModule) attach(r chi.Router) { r.Put("/other", list) }

var modules = map[string]module{"other": &otherModule{}}

var globalRouter = chi.NewRouter()

func init() { globalRouter.Get("/global", list) }

func serveChi() {
	r, u := chi.NewRouter(), new(users)
	r.Get("/", index)
	r.Post("/login", authorized("none", create))
	r.Method("put", "/status", status{})
	r.MethodFunc("OPTIONS", "/status", list)
	r.HandleFunc("/any", index)
	r.With(logged).Head("/with", list)
	r.Route("/api", func(r chi.Router) {
		r.Route("/orders", func(r chi.Router) { chiOrders(r, u) })
		r.Group(func(r chi.Router) {
			r.Use(logged)
			r.Post("/grouped", func(http.ResponseWriter, *http.Request) { answer() })
		})
		r.Mount("/admin", chiAdmin())
		r.Route("/v1", new(chiModule).mount)
	})
	r.Route(secret(), func(r chi.Router) {
		r.Get("/hidden", remove)
		for _, m := range modules {
			m.attach(r)
		}
	})
	r.Mount("/package", globalRouter)
	_ = chi.Walk(r, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		reportListed("chi", r, method, pattern)
		return nil
	})
}
