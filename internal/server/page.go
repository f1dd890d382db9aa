package server

import (
	"net"
	"net/http"
)

// servePage answers for the web page's files, which are the same for everyone: a
// browser cannot send a token until it has them. All else goes to next, and so
// does a request that is to be refused.
func (s *Server) servePage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, onTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		fetches := (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.ContentLength == 0
		if file := s.opts.Page[r.URL.Path]; file != nil && onTCP && fetches && s.checkSite(w, r) == nil {
			file.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
