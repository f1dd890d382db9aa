package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// uploadLease is how long the other agents of a build wait for the one that was
// told to send its functions.
const uploadLease = 30 * time.Second

// FunctionsReport is a build's functions and static edges. Without functions it
// only asks whether the colony wants them, so that a fleet sends each build once.
type FunctionsReport struct {
	Service string `json:"service_name"`
	static.Index
}

// FunctionsReceipt is a colony's reply to a FunctionsReport.
type FunctionsReceipt struct {
	// Registered counts the functions that were new to the service, and Updated those
	// that it had already. Both are 0 if nothing was stored.
	Registered int `json:"registered"`
	Updated    int `json:"updated"`
	// Known means that the colony now has the build. If it is not Wanted either,
	// another agent is sending it.
	Known  bool `json:"known"`
	Wanted bool `json:"wanted"`
}

// ReceiveFunctions stores a build's index, unless the colony has one that is as good.
func (r *Reports) ReceiveFunctions(ctx context.Context, permit access.Permit, report *FunctionsReport) (*FunctionsReceipt, error) {
	build := report.Build
	switch denied := mayReport(permit, report.Service); {
	case report.Service == "" || build.ID == "" || store.IsOfSpans(build.ID) || max(len(report.Service), len(build.ID)) > store.MaxName:
		return nil, advice.Invalid.Errorf("give a service_name and a build.id of 1 to %d bytes", store.MaxName)
	case denied != nil:
		return nil, denied
	case !slices.IsSortedFunc(report.Functions, func(a, b static.Function) int { return strings.Compare(a.Name, b.Name) }):
		return nil, advice.Invalid.Errorf("the functions are not in the order of their names")
	}
	if err := errors.Join(store.CheckIndex(&report.Index), r.indexer.CheckSize(&report.Index)); err != nil {
		return nil, advice.Invalid.Errorf("%w", err)
	}
	if err := r.names.admit(report.Service, time.Now()); err != nil {
		return nil, advice.Invalid.Errorf("%w", err)
	}
	receipt := &FunctionsReceipt{}
	var registered bool
	var earlier []static.Function
	err := r.indexer.Store.Read(ctx, func(tx store.Reader) error {
		stored, _, err := tx.Build(build.ID)
		// Source adds to an index, and nothing else replaces one.
		receipt.Known = stored.Indexed && (stored.SourceDir != "" || build.SourceDir == "")
		if err != nil || receipt.Known || len(report.Functions) == 0 {
			return err
		}
		builds, err := tx.Builds(report.Service)
		registered = slices.ContainsFunc(builds, func(b store.BuildRecord) bool { return b.ID == build.ID })
		if i := slices.IndexFunc(builds, func(b store.BuildRecord) bool { return b.Indexed }); i >= 0 {
			earlier, err = tx.Functions(builds[i].ID)
		}
		return err
	})
	switch {
	case err != nil && !errors.Is(err, store.ErrEmpty):
		return nil, err
	case receipt.Known:
		return receipt, nil
	case len(report.Functions) == 0:
		receipt.Wanted = r.uploads.Take(build.ID, uploadLease)
		return receipt, nil
	}
	put := r.indexer.Prepare(&report.Index)
	err = r.indexer.Store.Write(ctx, func(tx store.Writer) error {
		if err := put(tx); err != nil || registered {
			return err
		}
		return tx.PutService(report.Service, build, time.Now())
	})
	if err != nil {
		return nil, err
	}
	r.uploads.End(build.ID)
	for _, f := range report.Functions {
		if discovery.Find(earlier, f.Name) >= 0 {
			receipt.Updated++
		}
	}
	receipt.Registered, receipt.Known = len(report.Functions)-receipt.Updated, true
	return receipt, nil
}

// ReadFunctions returns the report of a build that this host has indexed, or nil. Unless
// whole, it has only the build.
func ReadFunctions(ctx context.Context, db store.Database, service, buildID string, whole bool) (report *FunctionsReport, err error) {
	err = db.Read(ctx, func(tx store.Reader) error {
		build, _, err := tx.Build(buildID)
		index := &static.Index{Build: build.Build}
		if err == nil && build.Indexed && whole {
			index, err = tx.Index(buildID)
		}
		if err == nil && build.Indexed {
			report = &FunctionsReport{service, *index}
		}
		return err
	})
	return report, err
}
