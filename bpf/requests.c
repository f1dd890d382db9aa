//go:build ignore
// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Requests of HTTP and gRPC servers. One program handles every probed
// instruction; the sites map says what each means and where its data lies. It
// only reads the target.

#include "requests_headers.h"
#include "requests_panics.h"

static __always_inline void begin(struct pt_regs *regs, const struct site *site, __u64 subject, __u64 g, __u64 goid)
{
	// Where one server's entry leads to another's, this replaces the outer record.
	struct request *r = NULL;
	if (bpf_map_update_elem(&in_flight, &goid, &blank, BPF_ANY) || !(r = bpf_map_lookup_elem(&in_flight, &goid))) {
		add(lost, 1);
		return;
	}
	__u64 writer = go_argument(regs, site->writer);
	if (site->conn_writer.steps) {
		writer = user_word(follow(user_word(regs->sp + site->conn_slot), &site->conn_writer));
		subject = user_word(follow(writer, &site->writer_subject));
	}
	__s64 length = read_string(r->text, MAX_PATH, follow(subject, &site->path));
	if (length < 0)
		goto unreadable;
	r->path_len = at_most(length, MAX_PATH);
	r->flags = length > MAX_PATH ? FLAG_PATH_CUT : 0;

	if (site->role != ROLE_BEGIN_HTTP) {
		r->flags |= FLAG_GRPC;
	} else {
		__u64 itab = site->writer_itab ?: go_argument(regs, site->writer - 1);
		struct field_path *status = bpf_map_lookup_elem(&writers, &itab);
		length = read_string(r->method, MAX_METHOD, follow(subject, &site->method));
		if (!status || length < 0)
			goto unreadable;
		r->method_len = at_most(length, MAX_METHOD);
		r->writer = writer;
		r->writer_status = *status;
		r->pattern_at = follow(subject, &site->pattern);
	}
	r->g = g;
	r->goid = goid;
	// User space treats a record as complete once it has a start, so that is written last.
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
	if (r->flags & FLAG_GRPC)
		return;
	__u32 status = user_word(follow(r->writer, &r->writer_status));
	// A gRPC code comes with 200, whether the call failed or not.
	if (status && !(status == 200 && r->flags & FLAG_HAS_CODE)) {
		r->status = status;
		r->flags = (r->flags & ~FLAG_HAS_CODE) | FLAG_HAS_STATUS;
	}
	if (r->pattern_at) {
		__u64 length = read_string(r->text + at_most(r->path_len, MAX_PATH), MAX_PATTERN, r->pattern_at);
		r->pattern_len = length <= MAX_PATTERN ? length : 0;
	}
}

static __always_inline void end(struct request *r, __u64 goid)
{
	// A request that a panic unwound ended then, and not once the server had logged it.
	if (!(r->flags & FLAG_UNWOUND) || !r->end)
		r->end = bpf_ktime_get_ns();
	read_outcome(r);
	__u64 size = __builtin_offsetof(struct request, text) + at_most(r->path_len + r->pattern_len, sizeof(r->text));
	// The event precedes the deletion, so that user space always finds one of them.
	if (bpf_ringbuf_output(&events, r, size, BPF_RB_NO_WAKEUP))
		add(lost, 1);
	bpf_map_delete_elem(&in_flight, &goid);
	sent(size);
}

static __always_inline void set_code(struct request *r, __u32 code)
{
	r->status = code;
	r->flags |= FLAG_HAS_STATUS | FLAG_HAS_CODE;
}

// could_be_rpc spares most requests the search of their headers.
static __always_inline int could_be_rpc(const struct request *r)
{
	return !(r->flags & FLAG_GRPC) && (!r->method_len || (r->method[0] == 'P' && r->method[1] == 'O'));
}

// advance applies a hit to a request in flight, and returns whether that ends it.
static __always_inline int advance(struct pt_regs *regs, const struct site *site, struct request *r, __u64 subject)
{
	__u64 header = 0;
	switch (site->role) {
	case ROLE_END:
		if (site->header.steps && could_be_rpc(r))
			header = user_word(follow(r->writer, &site->header));
		break;
	case ROLE_TRAILERS:
		header = subject;
		break;
	case ROLE_HIJACK:
		r->flags |= FLAG_HIJACKED;
		return 1;
	case ROLE_STATUS:
		// Only the first status of a stream is sent. A nil one means OK, which is 0.
		if ((r->flags & (FLAG_GRPC | FLAG_HAS_STATUS)) == FLAG_GRPC)
			set_code(r, user_word(follow(subject, &site->status)));
		return 0;
	case ROLE_STREAM_END:
		set_code(r, subject ? GRPC_UNKNOWN : GRPC_OK);
		return 0;
	case ROLE_STREAM_CODE:
		if (r->flags & FLAG_HAS_CODE && r->status == GRPC_UNKNOWN)
			set_code(r, user_word(subject));
		return 0;
	case ROLE_PANIC:
		note_panic(regs, r);
		return 0;
	case ROLE_RECOVERY:
	case ROLE_CRASH:
		return end_panic(site, r);
	case ROLE_GOEXIT:
		r->flags |= FLAG_UNWOUND;
		r->end = 0;
		return 1;
	}
	int code = grpc_status(header);
	if (code >= 0)
		set_code(r, code);
	return site->role == ROLE_END;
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

	__u64 subject = go_argument(regs, site->subject);
	__u64 g = site->role == ROLE_RECOVERY ? subject : site->g_in_register ? g_register(regs) : current_g();
	__u64 goid = user_word(g + target.g_goid);
	if (!goid) {
		add(lost, begins);
		return 0;
	}
	// Where gRPC calls begin only once their method has been found, the status is all
	// that shows of a call to a missing one. The stream precedes it in the arguments.
	int refused = site->role == ROLE_STATUS && site->path.steps && !closed_at &&
		      (__u32)user_word(follow(subject, &site->status)) == GRPC_UNIMPLEMENTED &&
		      !bpf_map_lookup_elem(&in_flight, &goid);
	if (begins || refused)
		begin(regs, site, refused ? go_argument(regs, site->subject - 1) : subject, g, goid);
	if (begins)
		return 0;
	struct request *r = bpf_map_lookup_elem(&in_flight, &goid);
	if (r && (advance(regs, site, r, subject) || refused))
		end(r, goid);
	return 0;
}
