package query

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
)

// profiles returns the samples of the units that both sides have. Those of the old
// side are scaled to the new side's number of requests or calls, so that a path's
// difference is one of time for each, and not of load.
func (c *comparison) profiles() (old, now *callgraph.Profile, err error) {
	if len(c.units) == 0 {
		return nil, nil, errors.New("no work was sampled on both sides, so there is no graph to draw")
	}
	none := func(*callgraph.Sample) bool { return false }
	old, now = c.old.Profile.Filter(none), c.now.Profile.Filter(none)
	count := func(sampled, mean time.Duration) float64 { return float64(sampled) / float64(mean) }
	for _, u := range c.units {
		now.Samples = append(now.Samples, u.nowPart.Samples...)
		if u.old.Work.Time() == 0 || u.now.Work.Time() == 0 {
			continue
		}
		scale := count(u.now.Work.Time(), u.now.Work.Mean) / count(u.old.Work.Time(), u.old.Work.Mean)
		for _, s := range u.oldPart.Samples {
			for fold := range s.Nanos {
				s.Nanos[fold] = int64(scale * float64(s.Nanos[fold]))
			}
			old.Samples = append(old.Samples, s)
		}
	}
	return old, now, nil
}

// reversed returns the comparison with its sides exchanged.
func (c *comparison) reversed() *comparison {
	r := &comparison{old: c.now, now: c.old, own: c.own}
	for _, u := range c.units {
		r.units = append(r.units, comparedUnit{per: u.per, old: u.now, now: u.old, oldPart: u.nowPart, nowPart: u.oldPart})
	}
	return r
}

// flameGraph draws the new side, or else the old one.
func (c *comparison) flameGraph(req api.ExportRequest, service string, drawOld bool) ([]byte, error) {
	opts := export.Options{
		Format: export.Format(req.Format), Own: c.own.Frame, Earlier: drawOld,
		Title: service + ": change in time for each request or call",
		Subtitle: fmt.Sprintf("build %.12s at %s, against %.12s at %s",
			c.now.Build.ID, c.now.Profile.From.Local().Format(time.DateTime), c.old.Build.ID, c.old.Profile.From.Local().Format(time.DateTime)),
	}
	if drawOld {
		c, opts.Subtitle = c.reversed(), opts.Subtitle+", whose widths are drawn"
	}
	other, drawn, err := c.profiles()
	if err != nil {
		return nil, err
	}
	opts.Kind, opts.Baseline = discovery.SampleKind(drawn), other
	var content bytes.Buffer
	err = export.Write(&content, drawn, opts)
	return content.Bytes(), err
}
