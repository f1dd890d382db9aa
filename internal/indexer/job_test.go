package indexer

import (
	"strings"
	"testing"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func TestAdviceToIndexQuotesThePath(t *testing.T) {
	build := store.BuildRecord{Build: static.Build{ID: "v1", Path: "/opt/my shop/shop"}}
	if err := new(Indexer).CheckIndexed("shop", build); err == nil || !strings.Contains(err.Error(), "`probe index '/opt/my shop/shop'`") {
		t.Errorf("got %v", err)
	}
}
