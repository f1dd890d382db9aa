package colony

import "testing"

func TestValuesAreCountedWhereAStructCouldBeMade(t *testing.T) {
	for text, want := range map[string]int64{
		`{"a":1,"b":2,"c":"x"}`:              1,
		`{"samples":[{},{} , {}]}`:           5,
		`{"samples":[0,null,"",true,0]}`:     6, // the list stands for its last item
		`{"stacks":[[1,2,3],[4,5,6]]}`:       4,
		`{"stacks":[1,2,3]}`:                 4,
		`{"nanos":[1,2,3,4,5,6,7,8]}`:        2,
		`{"name":"[{,\"[{,\\","list":[1,2]}`: 3,
		`]]}{"list":[1,2]}`:                  3,
		`{"cut":"\`:                          1,
	} {
		if hasMoreValues([]byte(text), want) || !hasMoreValues([]byte(text), want-1) {
			t.Errorf("%s does not count as %d", text, want)
		}
	}
}
