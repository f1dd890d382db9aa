//go:build ignore
// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Requests of HTTP and gRPC servers. One program handles every probed
// instruction; the sites map says what each means and where its data lies. It
// only reads the target.

#include "arch.h"
#include "wake.h"

#define MAX_STEPS 3
#define MAX_METHOD 16
#define MAX_PATH 192
#define MAX_PATTERN 128
#define MAX_PANICS 8 // that are reported for one request
#define PANIC_STACK 2048
#define EVENT_BYTES (1 << 20)

enum role {
	ROLE_BEGIN_HTTP,
	ROLE_BEGIN_GRPC,
	ROLE_STATUS, // of gRPC; that of HTTP is read at the end
	ROLE_END,
	ROLE_HIJACK,
	ROLE_PANIC,
};

enum flag {
	FLAG_PANIC_EVENT = 1, // the event is a struct panic, and not a struct request
	FLAG_GRPC = 2,
	FLAG_HAS_STATUS = 4,
	FLAG_HIJACKED = 8,
	FLAG_PATH_CUT = 16,
};

// trail leads from a pointer to a field. A pointer is followed between steps.
struct trail {
	__u16 steps; // 0 if there is no such field
	__u16 offsets[MAX_STEPS];
};

struct site {
	__u64 writer_itab; // if the writer is not passed as an interface
	__u32 cost;
	__u8 role;
	struct condition condition;
	__u8 outcomes; // the site counts for the outcomes whose bits are set
	__u8 subject, writer; // numbers of arguments; an itab precedes its writer
	__u8 g_in_register;
	struct trail method, path, pattern, status; // from the subject
};

// request is the state of a request in flight, and then its event.
struct request {
	__u32 flags, status;
	__u64 goid, start;
	__u64 end; // in flight, the time of the last panic
	__u64 g, writer, pattern_at;
	struct trail writer_status;
	__u8 method_len, path_len, pattern_len, panics;
	__u8 method[MAX_METHOD];
	__u8 text[MAX_PATH + MAX_PATTERN]; // the path, and then the pattern
};

struct panic {
	__u32 flags, stack_len;
	__u64 goid, start; // of the request
	__u64 type, data; // the panic's value
	__u64 pc, sp, lr;
	__u8 stack[PANIC_STACK];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, __u64);
	__type(value, struct site);
} sites SEC(".maps");

// writers says, by itab, where each kind of ResponseWriter keeps its status.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16);
	__type(key, __u64);
	__type(value, struct trail);
} writers SEC(".maps");

// in_flight is keyed by goroutine id, which the runtime never reuses.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct request);
} in_flight SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_BYTES);
} events SEC(".maps");

volatile const __u8 link_filters; // the link passes only the target's hits

// A request is recorded if it begins while closed_at is 0. The program closes
// the window itself, and wakes user space, once spent passes limit.
__u64 spent, limit, closed_at = 1;
__u64 lost;

static const struct request blank = {};

// These make the generator emit the types.
const enum role *unused_role __attribute__((unused));
const enum flag *unused_flag __attribute__((unused));
const struct panic *unused_panic __attribute__((unused));

// at_most keeps the compiler from testing one copy of n and using another, which
// the verifier could not follow.
static __always_inline __u64 at_most(__u64 n, __u64 max)
{
	asm volatile("" : "+r"(n));
	if (n > max)
		n = max;
	asm volatile("" : "+r"(n));
	return n;
}

// Past a nil pointer, follow gives an address in the first pages, which reads as 0.
static __always_inline __u64 follow(__u64 at, const struct trail *trail)
{
	if (!trail->steps)
		return 0;
	at += trail->offsets[0];
	for (int i = 1; i < MAX_STEPS; i++)
		if (i < trail->steps)
			at = user_word(at) + trail->offsets[i];
	return at;
}

// read_string copies the start of a Go string, and returns its whole length or -1.
static __always_inline __s64 read_string(void *into, __u64 max, __u64 at)
{
	__u64 header[2];
	if (bpf_probe_read_user(header, sizeof(header), (void *)at) ||
	    bpf_probe_read_user(into, at_most(header[1], max), (void *)header[0]))
		return -1;
	return header[1];
}

// sent wakes user space each time that another eighth of the buffer has filled.
static __always_inline void sent(__u64 size)
{
	__u64 waiting = bpf_ringbuf_query(&events, 0 /* BPF_RB_AVAIL_DATA */);
	if (waiting >= EVENT_BYTES / 8 && waiting % (EVENT_BYTES / 8) < size + 16)
		wake();
}

static __always_inline void begin(struct pt_regs *regs, const struct site *site, __u64 g, __u64 goid)
{
	// Where one server's entry leads to another's, this replaces the outer record.
	struct request *r = NULL;
	if (bpf_map_update_elem(&in_flight, &goid, &blank, BPF_ANY) || !(r = bpf_map_lookup_elem(&in_flight, &goid))) {
		add(lost, 1);
		return;
	}
	__u64 subject = go_argument(regs, site->subject);
	__s64 length = read_string(r->text, MAX_PATH, follow(subject, &site->path));
	if (length < 0)
		goto unreadable;
	r->path_len = at_most(length, MAX_PATH);
	r->flags = length > MAX_PATH ? FLAG_PATH_CUT : 0;

	if (site->role == ROLE_BEGIN_GRPC) {
		r->flags |= FLAG_GRPC;
	} else {
		__u64 itab = site->writer_itab ?: go_argument(regs, site->writer - 1);
		struct trail *status = bpf_map_lookup_elem(&writers, &itab);
		length = read_string(r->method, MAX_METHOD, follow(subject, &site->method));
		if (!status || length < 0)
			goto unreadable;
		r->method_len = at_most(length, MAX_METHOD);
		r->writer = go_argument(regs, site->writer);
		r->writer_status = *status;
		r->pattern_at = follow(subject, &site->pattern);
	}
	r->g = g;
	r->goid = goid;
	// User space takes a record for whole once it has a start.
	asm volatile("" ::: "memory");
	r->start = bpf_ktime_get_ns();
	return;

unreadable:
	bpf_map_delete_elem(&in_flight, &goid);
	add(lost, 1);
}

// read_outcome reads what the router and the handler have left behind. The
// server still holds the request and the writer, so neither has been freed.
static __always_inline void read_outcome(struct request *r)
{
	r->end = bpf_ktime_get_ns();
	if (r->flags & FLAG_GRPC)
		return;
	r->status = user_word(follow(r->writer, &r->writer_status));
	if (r->status)
		r->flags |= FLAG_HAS_STATUS;
	if (r->pattern_at) {
		__u64 length = read_string(r->text + at_most(r->path_len, MAX_PATH), MAX_PATTERN, r->pattern_at);
		r->pattern_len = length <= MAX_PATTERN ? length : 0;
	}
}

static __always_inline void end(struct request *r, __u64 goid)
{
	read_outcome(r);
	__u64 size = __builtin_offsetof(struct request, text) + at_most(r->path_len + r->pattern_len, sizeof(r->text));
	// The event precedes the deletion, so that user space always finds one of them.
	if (bpf_ringbuf_output(&events, r, size, BPF_RB_NO_WAKEUP))
		add(lost, 1);
	bpf_map_delete_elem(&in_flight, &goid);
	sent(size);
}

static __always_inline void panicked(struct pt_regs *regs, struct request *r)
{
	read_outcome(r);
	if (r->panics >= MAX_PANICS)
		return;
	r->panics++;
	struct panic *p = bpf_ringbuf_reserve(&events, sizeof(*p), 0);
	if (!p)
		return;
	p->flags = FLAG_PANIC_EVENT;
	p->goid = r->goid;
	p->start = r->start;
	p->type = go_argument(regs, 0);
	p->data = go_argument(regs, 1);
	p->pc = regs->ip;
	p->sp = regs->sp;
	p->lr = link_register(regs);
	__u64 length = at_most(user_word(r->g + target.g_stack_hi) - p->sp, PANIC_STACK);
	p->stack_len = bpf_probe_read_user(p->stack, length, (void *)p->sp) ? 0 : length;
	bpf_ringbuf_submit(p, BPF_RB_NO_WAKEUP);
	sent(sizeof(*p));
}

static __always_inline void charge(__u64 cost)
{
	add(spent, cost);
	if (spent <= limit)
		return;
	limit = ~0ULL;
	if (!closed_at)
		closed_at = bpf_ktime_get_ns();
	wake();
}

SEC("uprobe")
int on_hit(struct pt_regs *regs)
{
	__u64 pc = regs->ip;
	const struct site *site = bpf_map_lookup_elem(&sites, &pc);
	if (!site || (!link_filters && !in_target()))
		return 0;
	charge(site->cost);
	int begins = site->role == ROLE_BEGIN_HTTP || site->role == ROLE_BEGIN_GRPC;
	if (!(site->outcomes >> outcome(regs, &site->condition) & 1) || (begins && closed_at))
		return 0;

	__u64 g = site->g_in_register ? g_register(regs) : current_g(), goid = user_word(g + target.g_goid);
	if (!goid) {
		add(lost, begins);
		return 0;
	}
	if (begins) {
		begin(regs, site, g, goid);
		return 0;
	}
	struct request *r = bpf_map_lookup_elem(&in_flight, &goid);
	if (!r)
		return 0;
	if (site->role == ROLE_PANIC) {
		panicked(regs, r);
	} else if (site->role != ROLE_STATUS) {
		if (site->role == ROLE_HIJACK)
			r->flags |= FLAG_HIJACKED;
		end(r, goid);
	} else if ((r->flags & (FLAG_GRPC | FLAG_HAS_STATUS)) == FLAG_GRPC) {
		// Only the first status of a stream is sent. A nil one means OK, which is 0.
		r->status = user_word(follow(go_argument(regs, site->subject), &site->status));
		r->flags |= FLAG_HAS_STATUS;
	}
	return 0;
}
