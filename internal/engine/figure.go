package engine

import (
	"math"
	"time"
)

// rounded keeps the four digits of a measured value that can mean anything.
func rounded(value float64) float64 {
	if value == 0 {
		return 0
	}
	scale := max(math.Pow(10, 3-math.Floor(math.Log10(math.Abs(value)))), 1)
	return math.Round(value*scale) / scale
}

// figure is rounded for a field that can be null. A quotient with nothing to
// divide by is null: it was not measured, and JSON could not hold it.
func figure(value float64) *float64 {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	return new(rounded(value))
}

// figureIf is figure for a value that may not have been measured.
func figureIf(value float64, measured bool) *float64 {
	if !measured {
		return nil
	}
	return figure(value)
}

func inMillis(d time.Duration) float64 { return rounded(float64(d) / float64(time.Millisecond)) }

func millis(d time.Duration, measured bool) *float64 { return figureIf(inMillis(d), measured) }
