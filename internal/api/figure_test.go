package api

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestFigureKeepsFourDigitsAndEveryWholeOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		value := math.Copysign(math.Pow(10, 18*random.Float64()-9), random.NormFloat64())
		want, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 3, 64), 64)
		if math.Abs(value) >= 1000 {
			want = math.Round(value)
		}
		if got := Rounded(value); got != want {
			t.Fatalf("%v became %v, want %v", value, got, want)
		}
	}
}

func TestUnmeasuredIsNilAndZeroIsZero(t *testing.T) {
	if got := FigureIf(math.NaN(), false); got != nil {
		t.Errorf("an unmeasured figure is %v", *got)
	}
	for _, quotient := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		if got := Figure(quotient); got != nil {
			t.Errorf("%v is shown as %v", quotient, *got)
		}
	}
	if got := FigureIf(0, true); got == nil || *got != 0 {
		t.Errorf("a measured zero is %v", got)
	}
}
