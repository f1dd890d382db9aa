package main

import (
	"net/http"

	"github.com/gorilla/mux"
)

func init() { frameworks = append(frameworks, serveGorilla) }

//go:noinline
func gorillaUsers(r *mux.Router, u *users) {
	r.HandleFunc("/{id:[0-9]+}", u.get).Methods("GET", "put").Name("user")
	r.Methods(http.MethodDelete).Path("/{id}").HandlerFunc(remove)
}

func serveGorilla() {
	r := mux.NewRouter().StrictSlash(true)
	r.HandleFunc("/", index)
	r.Handle("/status", logged(status{})).Methods("GET")
	r.Path("/path").HandlerFunc(list).Name("path").Methods("POST")
	r.PathPrefix("/files/").Handler(newStatus())
	api := r.PathPrefix("/api/").Subrouter()
	api.Use(logged)
	gorillaUsers(api.PathPrefix("/users").Subrouter(), new(users))
	api.Methods("PATCH").Subrouter().HandleFunc("/patch", create)
	api.NewRoute().Subrouter().HandleFunc("/bare", list)
	r.PathPrefix(secret()).Subrouter().HandleFunc("/hidden", list)
	_ = r.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		if route.GetHandler() == nil {
			return nil
		}
		pattern, _ := route.GetPathTemplate()
		methods, err := route.GetMethods()
		if err != nil {
			methods = []string{""}
		}
		for _, method := range methods {
			report("gorilla/mux", r, method, pattern)
		}
		return nil
	})
}
