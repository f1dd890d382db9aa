// Package web holds the web page, which is a client of the daemon's API.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"
)

//go:embed static/*.html static/*.js static/*.css static/*.svg static/vendor/*.js static/vendor/*.css static/vendor/*.txt
var static embed.FS

// policy lets the page load its own files and call its own server. With Trusted
// Types required and no policy to make one, no string can be parsed as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Package mime would take these from the host's files, and a browser refuses a
// module of the wrong type.
var contentTypes = map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain"}

// Files returns a handler for each of the page's files, by the path of its URL.
func Files() map[string]http.Handler {
	files := map[string]http.Handler{}
	// Reading embedded files cannot fail.
	_ = fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, _ error) error {
		content, _ := static.ReadFile(name)
		if name == "static/index.html" {
			files["/"] = file(name, content)
		} else if !entry.IsDir() {
			files["/"+name] = file(name, content)
		}
		return nil
	})
	return files
}

func file(name string, content []byte) http.Handler {
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Type", contentTypes[path.Ext(name)]+"; charset=utf-8")
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-cache")
		h.Set("ETag", tag)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	})
}
