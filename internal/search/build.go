package search

import (
	"path"
	"regexp"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// Bounds on what is indexed of one text.
const (
	maxDocBytes     = 2000
	maxLiteralBytes = 240
)

var routeParameter = regexp.MustCompile(`\{[^}]*\}|[:*]\w+`)

// An occurrence is a term in a text.
type occurrence struct {
	term  int32
	share float32
}

type builder struct {
	x     *static.Index
	names []dwarf.Name // by function
	heads []int32      // by function: the one that stands for it in results
	texts groups       // by folded function
	calls *callTable
	*vocabulary
	identifiers map[string][]occurrence
	postings    []postingList // by term
	messages    messageList

	// These are about the entry that is being indexed.
	text    []occurrence // of its current field
	counts  []termCount  // by term
	touched []int32      // the terms with a count
}

type termCount struct {
	count float64
	best  field
}

// Build returns the search index of a program, for Open.
func Build(x *static.Index) []byte {
	b := &builder{x: x, names: make([]dwarf.Name, len(x.Functions)), vocabulary: newVocabulary(), identifiers: map[string][]occurrence{}}
	b.messages.literals = map[string]*literal{}
	for i, f := range x.Functions {
		b.names[i] = dwarf.ParseName(f.Name)
	}
	b.heads = fold(x.Functions, b.names)
	var functions []int32 // by entry
	for i, head := range b.heads {
		if head == int32(i) && len(functions) < maxEntries {
			functions = append(functions, head)
			b.learn(b.names[i].Base)
		}
	}

	n := len(x.Functions)
	b.texts = groupBy(len(x.Texts), n, func(i int) int32 { return b.heads[x.Texts[i].Function] })
	routes := groupBy(len(x.Routes), n, func(i int) int32 { return b.heads[x.Routes[i].Handler] })
	b.calls = newCallTable(x, b.names, b.heads)
	for i, function := range functions {
		b.addIdentity(function)
		b.addRoutes(int32(i), routes.of(function))
		b.addTexts(int32(i), function)
		b.addCallees(function)
		b.endEntry(int32(i))
	}

	sections := make([][]byte, sectionCount)
	b.writeEntries(sections, functions)
	b.writeTerms(sections)
	b.messages.write(sections)
	return seal(sections)
}

// identifier returns the terms of a name. Most names recur, so they are cached.
func (b *builder) identifier(name string) []occurrence {
	found, ok := b.identifiers[name]
	if ok {
		return found
	}
	for _, text := range words(name) {
		if w := b.word(text); w.term >= 0 {
			found = append(found, occurrence{w.term, 1})
			for _, part := range b.parts(text, w) {
				found = append(found, occurrence{part, partShare})
			}
		}
	}
	b.identifiers[name] = found
	return found
}

func (b *builder) addIdentifier(name string, share float64) {
	for _, o := range b.identifier(name) {
		b.text = append(b.text, occurrence{o.term, o.share * float32(share)})
	}
}

func (b *builder) addProse(text string, share float64) {
	for _, text := range words(text) {
		if term, ok := b.proseTerm(text); ok {
			b.text = append(b.text, occurrence{term, float32(share)})
		}
	}
}

func (b *builder) addIdentity(function int32) {
	f, name := &b.x.Functions[function], b.names[function]
	b.addIdentifier(name.Base, 1)
	b.endField(nameField)
	b.addIdentifier(name.Receiver, 1)
	b.endField(receiverField)

	directory, last := splitImportPath(f.Package)
	b.addIdentifier(last, 1)
	// The prefix that all of a program's own packages share does not tell them apart.
	if rest, ok := strings.CutPrefix(directory+"/", b.x.Build.OwnPrefix+"/"); ok {
		directory = rest
	} else if host, rest, _ := strings.Cut(directory, "/"); strings.Contains(host, ".") {
		directory = rest
	}
	b.addIdentifier(directory, directoryShare)
	b.endField(packageField)

	file, _, _ := strings.Cut(path.Base(f.File), ".")
	if file != last {
		b.addIdentifier(file, 1)
		b.endField(fileField)
	}
}

// splitImportPath splits off a package's name, and drops a major version.
func splitImportPath(pkg string) (directory, name string) {
	directory, name = path.Split(pkg)
	if len(name) > 1 && name[0] == 'v' && strings.Trim(name[1:], "0123456789") == "" && directory != "" {
		directory, name = path.Split(directory[:len(directory)-1])
	}
	name, _, _ = strings.Cut(name, ".")
	return strings.TrimSuffix(directory, "/"), name
}

func (b *builder) addRoutes(entry int32, routes []int32) {
	for _, i := range routes {
		b.addIdentifier(b.x.Routes[i].Method, methodShare)
		pattern := b.x.Routes[i].Pattern
		pattern = pattern[:min(len(pattern), maxLiteralBytes)]
		b.addIdentifier(pattern, 1)
		// The pattern is the handler's message too. Otherwise a pasted path would lead only
		// to the function that registers the route.
		b.messages.add(entry, routeParameter.ReplaceAllLiteralString(pattern, "%v"), b.vocabulary)
	}
	b.endField(routeField)
}

// declaration returns the doc comment and signature of a folded function.
func (b *builder) declaration(function int32) (doc, signature string) {
	for _, i := range b.texts.of(function) {
		if t := &b.x.Texts[i]; b.names[t.Function] == b.names[function] && (t.Doc != "" || t.Signature != "") {
			return t.Doc[:min(len(t.Doc), maxDocBytes)], t.Signature[:min(len(t.Signature), maxDocBytes)]
		}
	}
	return "", ""
}

func (b *builder) addTexts(entry, function int32) {
	for _, i := range b.texts.of(function) {
		for _, literal := range b.x.Texts[i].Literals {
			b.addLiteral(entry, literal)
		}
	}
	b.endField(literalField)

	doc, signature := b.declaration(function)
	// By convention a doc comment starts with the name, which has been counted.
	doc = strings.TrimPrefix(doc, b.names[function].Base+" ")
	summary, rest, _ := strings.Cut(strings.ReplaceAll(doc, "\n", " "), ". ")
	b.addProse(summary, 1)
	b.addProse(rest, laterDocShare)
	b.endField(docField)

	b.addProse(strings.TrimPrefix(signature, "func"), 1)
	b.endField(signatureField)
}

func (b *builder) addLiteral(entry int32, literal string) {
	if len(literal) > maxLiteralBytes {
		literal = literal[:maxLiteralBytes] + "%v" // stands for the rest, and for a word cut in two
	}
	terms, fresh := b.messages.add(entry, literal, b.vocabulary)
	if fresh {
		for _, term := range terms {
			b.text = append(b.text, occurrence{term, 1})
		}
	}
}

func (b *builder) addCallees(function int32) {
	for _, callee := range b.calls.callees[function] {
		b.addIdentifier(b.names[callee].Base, 1)
	}
	b.endField(calleeField)
}

// endField counts the words gathered in b.text towards a field.
func (b *builder) endField(f field) {
	if missing := len(b.terms.items) - len(b.counts); missing > 0 {
		b.counts = append(b.counts, make([]termCount, missing)...)
		b.postings = append(b.postings, make([]postingList, missing)...)
	}
	var length float32
	for _, o := range b.text {
		length += o.share
	}
	about := &fields[f]
	weight := about.weight / (1 - about.damp + about.damp*max(float64(length), about.usual/2)/about.usual)
	for _, o := range b.text {
		tally := &b.counts[o.term]
		if tally.count == 0 {
			b.touched, tally.best = append(b.touched, o.term), f
		}
		tally.count += weight * float64(o.share)
		tally.best = min(tally.best, f)
	}
	b.text = b.text[:0]
}

func (b *builder) endEntry(entry int32) {
	for _, term := range b.touched {
		b.postings[term] = b.postings[term].append(entry, newPosting(b.counts[term].best, b.counts[term].count))
		b.counts[term] = termCount{}
	}
	b.touched = b.touched[:0]
}
