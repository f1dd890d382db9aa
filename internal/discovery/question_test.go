package discovery

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAQuestionGivesItsIntentAndKeywords(t *testing.T) {
	for _, c := range []struct {
		text, intent, keywords, services, paths string
		lookUp                                  bool
	}{
		{text: "Why is checkout slow?", intent: Performance, keywords: "checkout"},
		{text: "Why is the shop timing out on POST /api/cart/{id}?", intent: Performance, keywords: "shop post cart id", services: "shop", paths: "POST /api/cart/{id}"},
		{text: "payment-api returns 500s", intent: Errors, keywords: "payment", services: "payment-api"},
		{text: "why is /api/errors slow", intent: Performance, keywords: "errors", paths: "/api/errors"},
		{text: "Where is the tax computed?", intent: General, keywords: "tax computed", lookUp: true},
		{text: "which function is slowPath", intent: General, keywords: "slow path", lookUp: true},
		{text: "What is wrong with the workshop?", intent: General, keywords: "workshop"},
		{text: "Where does the time go in imports?", intent: Performance, keywords: "imports"},
		{text: "We started seeing more 500s. Where do they come from?", intent: Errors},
		{text: "Login began failing 20 minutes ago", intent: Errors, keywords: "login"},
		{text: "Checkout takes 500 ms", intent: Performance, keywords: "checkout"},
		{text: "Why is start slow for the minute report?", intent: Performance, keywords: "start minute report"},
	} {
		q := ParseQuestion(c.text, []string{"shop", "payment-api", "a(b"})
		if q.Intent != c.intent || q.LookUp != c.lookUp || strings.Join(q.Keywords, " ") != c.keywords ||
			strings.Join(q.Services, " ") != c.services || strings.Join(q.Paths, ",") != c.paths {
			t.Errorf("%q became %+v", c.text, q)
		}
	}
}

func TestAnyTextIsAQuestion(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	pieces := []string{"/", " ", "slow", "\xff", "(", "*", "É", "GET ", "\x00", "error", "{", "日本"}
	text := func() (s string) {
		for range random.IntN(12) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 2000 {
		question := text()
		q := ParseQuestion(question, []string{text()})
		if slices.Contains(q.Keywords, "") || slices.ContainsFunc(q.Paths, func(path string) bool { return !strings.Contains(question, path) }) {
			t.Fatalf("%q became %+v", question, q)
		}
	}
}
