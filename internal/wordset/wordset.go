// Package wordset makes sets of words from lists that are written as one string.
package wordset

import "strings"

// Of returns the set of the words in a list, which white space separates.
func Of(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}
