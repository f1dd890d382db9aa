package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/probe/probe/internal/store"
)

const (
	statementLimit = 5 * time.Minute
	// usualQuerySize is the server's default for max_query_size.
	usualQuerySize = 256 << 10
	// groupMemory is how much a GROUP BY holds before it goes on in temporary files.
	// Backlogs can put days of a service into one batch of the roll-up, and a batch
	// that cannot be summed holds up all later ones.
	groupMemory = 256 << 20
)

// client speaks to the server's HTTP interface.
//
// The official driver, clickhouse-go 2.51, cannot run any statement on 18.16, the release
// that Debian ships and the tests use: its greeting fails with "Unknown setting
// client_protocol_version". It also adds 4.5 MB to a stripped binary that has net/http.
type client struct {
	origin         url.URL // only a scheme and a host
	database       string
	user, password string
	http           *http.Client
	// failures counts the statements that failed. After one, the server may have
	// been replaced, or may have lost data.
	failures atomic.Int64
	// settings go with every statement, once it is known which the server has.
	settings atomic.Pointer[url.Values]
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func newClient(address, password string) (*client, error) {
	// No error quotes the address: in a malformed one, any part may be the password.
	refuse := func(why string) error {
		return fmt.Errorf("the ClickHouse URL %s; give one like http://user@127.0.0.1:8123/probe", why)
	}
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, refuse("cannot be parsed")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, refuse("must begin with http:// or https://, because probe uses the HTTP interface")
	case u.Hostname() == "":
		return nil, refuse("names no host")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, refuse("takes nothing after ? or #")
	}
	database := cmp.Or(strings.Trim(u.Path, "/"), "probe")
	if !identifier.MatchString(database) {
		return nil, refuse("must have as its path a database's name of letters, digits and underscores")
	}
	inURL, _ := u.User.Password()
	return &client{
		origin: url.URL{Scheme: u.Scheme, Host: u.Host}, database: database,
		user: u.User.Username(), password: cmp.Or(password, inURL),
		http: &http.Client{
			Timeout:       statementLimit,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
				TLSHandshakeTimeout: 10 * time.Second,
				MaxIdleConnsPerHost: 16,
				// The server closes an idle connection after keep_alive_timeout, which can
				// be 3 s, and a POST that meets the closing is not tried again.
				IdleConnTimeout: 2 * time.Second,
			},
		},
	}, nil
}

// String returns the database's URL without the password.
func (c *client) String() string {
	u := c.origin
	u.Path = "/" + c.database
	if c.user != "" {
		u.User = url.User(c.user)
	}
	return u.String()
}

// send sends one statement, which is in params or else is the body.
func (c *client) send(ctx context.Context, params url.Values, body []byte) ([]byte, error) {
	if settings := c.settings.Load(); settings != nil {
		maps.Copy(params, *settings)
	}
	// Otherwise the server sends 200 with the first rows, and an error in their midst.
	params.Set("wait_end_of_query", "1")
	params.Set("buffer_size", strconv.Itoa(32<<20))
	u := c.origin
	u.Path, u.RawQuery = "/", params.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.user != "" || c.password != "" {
		request.SetBasicAuth(cmp.Or(c.user, "default"), c.password)
	}
	var answer bytes.Buffer
	reply, err := c.http.Do(request)
	if err == nil {
		_, err = io.Copy(&answer, reply.Body)
		reply.Body.Close()
	}
	switch {
	case err == nil && reply.StatusCode == http.StatusOK:
		return answer.Bytes(), nil
	case err == nil:
		err = serverError(reply, answer.String())
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), errSlow):
		return nil, ctx.Err()
	default:
		if inner := (*url.Error)(nil); errors.As(err, &inner) {
			err = inner.Err
		}
		err = unavailable(err.Error())
	}
	c.failures.Add(1)
	return nil, err
}

func unavailable(detail string) error {
	return fmt.Errorf("%w (%s); check that it runs, and that store.clickhouse names its HTTP port", ErrUnavailable, detail)
}

var exceptionCode = regexp.MustCompile(`^Code: (\d+)`)

// serverError explains an answer other than 200. The codes are those of the server's ErrorCodes.cpp.
func serverError(reply *http.Response, text string) error {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	text = store.Storable(strings.TrimSuffix(text[:min(len(text), 500)], ", e.what() = DB::Exception"))
	match := exceptionCode.FindStringSubmatch(text)
	if match == nil { // a proxy, or another kind of server
		return unavailable(strings.TrimSuffix(reply.Status+": "+text, ": "))
	}
	switch match[1] {
	case "192", "193", "194", "195", "516": // an unknown user, a wrong password or a refused address
		return fmt.Errorf("%w (%s); check the user in store.clickhouse, and store.clickhouse_password_file", store.ErrPermission, text)
	case "164", "291", "497": // a read-only user, or one without a grant
		return fmt.Errorf("%w (%s); the user needs GRANT CREATE, SELECT, INSERT, ALTER on the database", store.ErrPermission, text)
	case "359":
		return fmt.Errorf("retention cannot drop a day (%s); set max_partition_size_to_drop to 0 in the server's configuration", text)
	case "243":
		return fmt.Errorf("%w (%s); free some space on the server, or shorten the retention", store.ErrDiskFull, text)
	}
	return errors.New(text)
}

// post is send for a session.
func (s *session) post(params url.Values, body []byte) []byte {
	if s.err() != nil {
		return nil
	}
	answer, err := s.send(s.ctx, params, body)
	s.check(err)
	return answer
}

// exec sends a statement that carries no rows, and returns the answer.
func (s *session) exec(sql string) []byte {
	params := url.Values{"database": {s.database}, "max_bytes_before_external_group_by": {strconv.Itoa(groupMemory)}}
	if len(sql) >= usualQuerySize {
		params.Set("max_query_size", strconv.Itoa(len(sql)+1))
	}
	return s.post(params, []byte(sql))
}

// each calls fn with each row of a query. fn must read every column.
func (s *session) each(sql string, fn func(*row)) {
	r := row{rest: s.exec(sql + " FORMAT RowBinary")}
	for len(r.rest) > 0 && r.err == nil {
		fn(&r)
	}
	if r.err != nil {
		s.check(fmt.Errorf("the answer to %.60q: %w", sql, r.err))
	}
}

// numbers returns the one column of a query, which is an Int64.
func (s *session) numbers(sql string) (all []int64) {
	s.each(sql, func(r *row) { all = append(all, r.int()) })
	return all
}

// insert adds rows to several tables at once. After an error any of the rows may
// be there, now or a little later: 18.16 takes a request that was cut between two
// rows for a whole one.
func (s *session) insert(tables ...*rows) {
	var group sync.WaitGroup
	for _, t := range tables {
		if len(t.data) > 0 {
			params := url.Values{"database": {s.database}, "query": {insertInto(t.table) + " FORMAT RowBinary"}}
			group.Go(func() { s.post(params, t.data) })
		}
	}
	group.Wait()
}

// concurrently runs steps at the same time, and waits for them.
func concurrently(steps ...func()) {
	var group sync.WaitGroup
	for _, step := range steps {
		group.Go(step)
	}
	group.Wait()
}

// 18.16 has no query parameters. All text that enters a statement goes through quote.

// quote returns a literal that equals what rows.text stores for s. It spells as
// \xNN every byte that is not plainly harmless.
func quote(s string) string {
	out := []byte{'\''}
	for _, b := range []byte(store.Storable(s)) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte(" ._-/", b) >= 0 {
			out = append(out, b)
		} else {
			out = fmt.Appendf(out, `\x%02X`, b)
		}
	}
	return string(append(out, '\''))
}

// shortList is the most numbers that are written as literals. Each literal counts
// toward max_ast_elements, and 18.16 is slow to parse them.
const shortList = 256

// in returns the condition that a column is among some numbers.
func in[T int32 | int64](column string, numbers []T) string {
	if len(numbers) == 0 {
		return "0"
	}
	if len(numbers) <= shortList {
		return fmt.Sprintf("%s IN (%s)", column, store.CommaList(slices.Values(numbers)))
	}
	convert := "toInt64"
	if _, narrow := any(numbers).([]int32); narrow {
		convert = "toInt32"
	}
	return fmt.Sprintf("%s IN (SELECT %s(arrayJoin(splitByChar(',', '%s'))))", column, convert, store.CommaList(slices.Values(numbers)))
}

// anyOf returns the condition that one of some holds.
func anyOf(conditions []string) string {
	if len(conditions) == 0 {
		return "0"
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}
