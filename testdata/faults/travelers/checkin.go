package travelers

import (
	"fmt"
	"strings"
	"time"

	"example.com/faults/fault"
)

type reservation struct {
	name string
	meal *meal
}

type meal struct{ code string }

// CheckIn returns a boarding pass.
func CheckIn(ticket int) string { return boardingPass(mustFindOrPanic(ticket)) }

func mustFindOrPanic(ticket int) reservation {
	time.Sleep(45 * time.Millisecond)
	if fault.On(fault.Panic) && ticket%5 == 0 {
		return reservation{name: "Ada"}
	}
	return reservation{"Ada", &meal{"vgml"}}
}

func boardingPass(r reservation) string { return fmt.Sprintf("%s\n%s", unsafeName(r), footer(r)) }

func unsafeName(r reservation) string { return strings.ToUpper(r.name) }

func footer(r reservation) string { return fmt.Sprintf("gate 12, %s", r.meal.label()) }

func (m *meal) label() string { return fmt.Sprintf("meal %s", strings.ToUpper(m.code)) }
