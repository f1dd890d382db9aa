package endpoint

import (
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/probe/probe/internal/wordset"
)

const maxWordBytes = 40

var (
	version = regexp.MustCompile(`^v\d{1,2}(\.\d{1,2})?((alpha|beta)\d{0,2})?$`)
	// A word has a number only if it is one such as s3, oauth2, sha256 or i18n.
	numbered = regexp.MustCompile(`^(?:[a-z]\d|oauth2|https?[23]|ec2|ipv[46]|[a-z]\d\d?[g-z]|sha(?:1|256|512)|md5|base64|utf8|x509|2fa)$`)
	hex      = regexp.MustCompile(`^[0-9a-fA-F-]{8,}$`)
)

// looksLikeID reports whether a segment is data, and not a word that a programmer
// chose. It errs towards yes, which loses detail but leaks nothing.
func looksLikeID(segment string) bool {
	if len(segment) > maxWordBytes || strings.Trim(segment, "0123456789") == "" || hex.MatchString(segment) {
		return true
	}
	upper, digits := 0, false
	for _, r := range segment {
		switch {
		case r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r):
			return true
		case unicode.IsDigit(r):
			digits = true
		case unicode.IsUpper(r):
			upper++
		}
	}
	if digits && !version.MatchString(segment) {
		for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return strings.ContainsRune("-_.", r) }) {
			if strings.ContainsAny(part, "0123456789") && !version.MatchString(part) && !numbered.MatchString(part) {
				return true
			}
		}
	}
	// Camel case has fewer capitals than a random token.
	return len(segment) >= 10 && 4*upper > len(segment)
}

var (
	// usualWords are found in the routes of many services, and are nobody's name.
	usualWords = wordset.Of(`about accept account action activate active activity add address admin alert all analytics api app apply
		approve archive article asset attachment audit auth authorize avatar balance basket batch billing blog book booking bulk by
		cache callback cancel capture cart catalog category change channel charge chat check checkout close comment complete config
		confirm connect contact content count create css current customer dashboard data debug default delete detail device disable
		doc document download edit email enable entry event execute export feed fetch file filter find follow forgot get graphql group
		health healthz history home hook id image img import inbox index info inventory invite invoice item job join js key label
		latest like line link list live livez load lock log login logout lookup me media member message meta metadata metric new next
		note notification oauth oauth2 open option order overview page password pay payment pending permission photo ping plan post
		preference preview price private process product profile project public publish pull push query queue quote range read ready
		readyz receipt recent refresh refund register reject remove report request reserve reset restore result retry review role run
		save schedule search self send service session set setting share shipping sign signin signup start stat state static status
		stock stop store stream submit subscribe subscription summary sync tag task team ticket token top total track transaction
		transfer update upload usage user validate value verify version view watch webhook write ws`)
	// valueWords are followed by somebody's name or by a secret, as plurals are too.
	valueWords = wordset.Of(`account activate author avatar by case chart child children client code company confirm contact customer
		device doc doctor download email employee file find for from go group home id inbox invite key link login lookup magic
		mailbox member name of org owner patient people person photo player profile project record redeem ref repo reset result room
		search session share shared short slug staff status student subscriber tag team tenant ticket to token track unsubscribe
		user username verify view wiki workspace`)
	// namespaces are followed by the names of operations, however many there are.
	namespaces = wordset.Of("api apis rest rpc twirp")
	extensions = wordset.Of(".js .css .html .json .xml .ico .txt .php .aspx .do")
)

// partsOf splits line-items, line_items and lineItems alike, into lower case.
func partsOf(word string) []string {
	var spaced strings.Builder
	for i, r := range word {
		if r == '-' || r == '_' || unicode.IsUpper(r) && i > 0 && unicode.IsLower(rune(word[i-1])) {
			spaced.WriteByte(' ')
		}
		if r != '-' && r != '_' {
			spaced.WriteRune(unicode.ToLower(r))
		}
	}
	return strings.Fields(spaced.String())
}

// isUsual reports whether a word is made of usualWords and their plurals.
func isUsual(word string) bool {
	if extension := path.Ext(word); extensions[extension] {
		word = strings.TrimSuffix(word, extension)
	}
	for _, part := range partsOf(word) {
		singular := strings.TrimSuffix(part, "s")
		if stem, found := strings.CutSuffix(part, "ies"); found {
			singular = stem + "y"
		}
		if !usualWords[part] && !usualWords[singular] {
			return false
		}
	}
	return true
}

// looksLikeRouteWord reports whether a word is written as a programmer writes a route, and not like
// a short token, a domain, a login or an uploaded file.
func looksLikeRouteWord(word string) bool {
	capitals := 0
	for _, r := range word {
		capitals += int(bit(unicode.IsUpper(r)))
	}
	extension := path.Ext(word)
	return 3*capitals <= len(word) && (extension == "" || extensions[extension] || strings.HasSuffix(word, "Service"))
}

// precedesValue reports whether, by convention, the segment after a word says which one
// is meant, as in /patients/NAME and /s/TOKEN.
func precedesValue(word string) bool {
	parts := partsOf(word)
	if len(parts) == 0 || isNamespace(word) {
		return false
	}
	last := parts[len(parts)-1]
	return len(word) == 1 && word != "-" || valueWords[last] || strings.HasSuffix(last, "s") && !strings.HasSuffix(last, "ss")
}

func isNamespace(word string) bool { return namespaces[strings.ToLower(word)] || isVersion(word) }

func isVersion(word string) bool { return strings.HasPrefix(word, "v") && version.MatchString(word) }
