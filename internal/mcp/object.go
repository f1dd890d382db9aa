package mcp

import (
	"encoding/json"
	"time"

	"github.com/probe/probe/internal/api"
)

// Some clients give a model only a reply's text, and others only its object. So the
// object has the same advice as the text, and a limit on its size too.
//
// The room for an object is in bytes of JSON. A search, a context, the start of a
// session and two summaries, which is a whole debugging flow, take under 15,000.
const (
	searchRoom, contextRoom, summaryRoom = 5000, 3200, 2800
	// wideObjectRoom is for the other replies, and for those that were asked to be long.
	wideObjectRoom = 12000
)

// additions are the fields that an object has beside those of the engine's reply.
type additions struct {
	NextSteps []step `json:"next_steps"`
	// Now tells a model, which has no clock, how old the reply's other times are.
	Now time.Time `json:"now"`
	// Remark explains an empty reply, in the text's words.
	Remark string `json:"remark,omitempty"`
}

// next advises a call, in the text and in the object.
func (c *call) next(s step) {
	c.line("Next: %s", s)
	c.added.NextSteps = append(c.added.NextSteps, s)
}

// remark explains an empty reply, in the text and in the object.
func (c *call) remark(text string) {
	c.line("%s", text)
	c.added.Remark = text
}

// cuttable is a list in an object, with its best rows first.
type cuttable struct {
	// excess is its size for its weight, or 0 once it is down to one row.
	excess   func() int
	dropLast func()
}

// part makes rows a list that may be cut. Lists share the room by their weights.
func part[T any](rows *[]T, omitted *int, weight int) cuttable {
	return cuttable{
		excess: func() int {
			if len(*rows) <= 1 {
				return 0
			}
			encoded, _ := json.Marshal(*rows) // a failure shows when the whole is encoded
			return 1 + len(encoded)/weight
		},
		dropLast: func() { *rows = keep(*rows, len(*rows)-1, omitted) },
	}
}

// measuredCallees is part for callees. While its last row has a small share, it is cut
// before the other lists, and once that has a large share, after them.
func measuredCallees(rows *[]api.Callee, omitted *int) cuttable {
	const largePct, factor = 5, 3
	list := part(rows, omitted, 1)
	size := list.excess
	list.excess = func() int {
		if len(*rows) > 0 && (*rows)[len(*rows)-1].Share() >= largePct {
			return size() / factor
		}
		return size() * factor
	}
	return list
}

// fitInto names the room for the call's object, and the lists that are cut for it.
// That happens after the text is written, which has room for more rows.
func (c *call) fitInto(room int, lists ...cuttable) { c.room, c.lists = room, lists }

// object encodes the reply with the call's additions, and cuts its lists until it fits.
func (c *call) object() (json.RawMessage, error) {
	c.added.Now = time.Now().UTC().Truncate(time.Second)
	c.added.NextSteps = append([]step{}, c.added.NextSteps...)
	added, err := json.Marshal(c.added)
	if err != nil {
		return nil, err
	}
	for {
		encoded, err := json.Marshal(c.reply)
		if err != nil {
			return nil, err
		}
		// Both are objects with at least one field, so a comma can take the place of "}{".
		encoded = append(append(encoded[:len(encoded)-1], ','), added[1:]...)
		var longest cuttable
		most := 0
		for _, list := range c.lists {
			if excess := list.excess(); excess > most {
				longest, most = list, excess
			}
		}
		if len(encoded) <= c.room || most == 0 {
			return encoded, nil
		}
		longest.dropLast()
	}
}
