package trips

import (
	"fmt"
	"time"

	"example.com/faults/fault"
)

// Print returns a trip as a document.
func Print(id int) string { return typeset(compose(id)) }

func typeset(text string) string { return rasterize(fmt.Sprintf("[%s]", text)) }

func rasterize(text string) string {
	time.Sleep(140 * time.Millisecond)
	return text
}

func compose(id int) string { return fmt.Sprintf("trip %d, %s, %s", id, drawMap(), localTimes()) }

func drawMap() string {
	time.Sleep(30 * time.Millisecond)
	return "map"
}

func localTimes() string { return fmt.Sprint(zoneOf("LIS"), zoneOf("OSL")) }

func zoneOf(airport string) int {
	time.Sleep(fault.Pick(fault.SmallRegression, 3*time.Millisecond, 38*time.Millisecond))
	return int(airport[0]) % 3
}
