package disasm

// A pattern says what an amd64 opcode does.
type pattern struct {
	// operands has a letter for each of Dst, A and B. The letters follow appendix A of
	// volume 2 of Intel's manual, with lower case for a single byte:
	//
	//	E  the register or memory that ModRM names; Q if it is always 8 bytes
	//	G  the register in ModRM's reg field
	//	H  the register in the vvvv field of a VEX prefix
	//	Z  the register in the opcode's low bits; Y if it is always 8 bytes
	//	A  rax; and likewise C rcx, S rsi, D rdi, P rsp and F rbp
	//	V  the vector register in ModRM's reg field
	//	W  the vector register or memory that ModRM names
	//	I  the immediate
	//	1  the constant 1
	//	-  none
	operands      [3]byte
	verb          Verb
	keepsFlags    bool
	reads, writes RegSet      // besides the operands
	group         *[8]pattern // by ModRM's reg field, where that selects the operation
}

// The offsets of the opcode maps in patterns.
const (
	in0F, in0F38, in0F3A = 0x100, 0x200, 0x300
	inVEX                = 0x400 // added to those under a VEX or EVEX prefix
)

var patterns [2 * inVEX]pattern

func does(verb Verb, operands string) pattern {
	keepsFlags := verb == Move || verb == Address || verb == Exchange || verb == Pop
	return pattern{verb: verb, operands: [3]byte([]byte(operands)), keepsFlags: keepsFlags}
}

// using adds registers that an instruction both reads and writes without naming them.
func (p pattern) using(registers ...Reg) pattern {
	p.reads, p.writes = SetOf(registers...), SetOf(registers...)
	return p
}

// onBytes returns the pattern of the opcode that does the same to single bytes.
func (p pattern) onBytes() pattern {
	for i, letter := range p.operands {
		if letter == 'E' || letter == 'G' || letter == 'A' {
			p.operands[i] += 'a' - 'A'
		}
	}
	if p.group != nil {
		members := *p.group
		for i := range members {
			members[i] = members[i].onBytes()
		}
		p.group = &members
	}
	return p
}

func groupOf(members ...pattern) pattern { return pattern{group: (*[8]pattern)(members)} }

func define(p pattern, opcodes ...int) {
	for _, opcode := range opcodes {
		patterns[opcode] = p
	}
}

// definePair defines an opcode, and the one before it as the same on bytes.
func definePair(p pattern, opcodes ...int) {
	for _, opcode := range opcodes {
		patterns[opcode-1], patterns[opcode] = p.onBytes(), p
	}
}

func defineRange(p pattern, first, last int) {
	for opcode := first; opcode <= last; opcode++ {
		patterns[opcode] = p
	}
}

func init() {
	// What is not defined below, such as x87 and system instructions, may use any
	// register. The stack pointer is taken to be safe from it.
	unknown := does(Compute, "---")
	unknown.reads, unknown.writes = 1<<16-1, (1<<16-1)&^SetOf(rsp)
	defineRange(unknown, 0, len(patterns)-1)
	defineOneByteMap(unknown)
	defineTwoByteMap(unknown)
	defineVectors(0)
	defineVectors(inVEX)
}

func defineOneByteMap(unknown pattern) {
	// In the order add, or, adc, sbb, and, sub, xor, cmp.
	var withImmediate [8]pattern
	for i, verb := range [8]Verb{0: Add, 5: Subtract, 7: Compare} {
		arithmetic := func(a, b string) pattern {
			if verb == Compare {
				return does(verb, "-"+a+b)
			}
			return does(verb, a+a+b)
		}
		definePair(arithmetic("E", "G"), 8*i+1)
		definePair(arithmetic("G", "E"), 8*i+3)
		definePair(arithmetic("A", "I"), 8*i+5)
		withImmediate[i] = arithmetic("E", "I")
	}
	definePair(pattern{group: &withImmediate}, 0x81)
	define(pattern{group: &withImmediate}, 0x83)
	for opcode, count := range map[int]string{0xc1: "I", 0xd1: "1", 0xd3: "C"} {
		other := does(Compute, "EE"+count)
		definePair(groupOf(other, other, other, other, does(ShiftLeft, "EE"+count), other, other, other), opcode)
	}
	test, unary, wide := does(Compute, "-EI"), does(Compute, "EE-"), does(Compute, "-E-").using(rax, rdx)
	definePair(groupOf(test, test, unary, unary, wide, wide, wide, wide), 0xf7) // not, neg, mul and div
	push, goTo := does(Move, "-Q-"), does(GoTo, "-Q-")                          // see x86Operations for a push's Dst
	definePair(groupOf(does(Add, "EE1"), does(Subtract, "EE1"), goTo, unknown, goTo, unknown, push, unknown), 0xff)

	defineRange(does(Move, "-Y-"), 0x50, 0x57)
	define(does(Move, "-I-"), 0x68, 0x6a)
	defineRange(does(Pop, "Y--").using(rsp), 0x58, 0x5f)
	define(does(Pop, "Q--").using(rsp), 0x8f)
	define(does(Move, "PF-"), opcodeLeave)

	definePair(does(Move, "EG-"), 0x89)
	definePair(does(Move, "GE-"), 0x8b)
	definePair(does(Move, "EI-"), 0xc7)
	defineRange(does(Move, "zI-"), 0xb0, 0xb7)
	defineRange(does(Move, "ZI-"), 0xb8, 0xbf)
	define(does(Address, "GE-"), 0x8d)
	definePair(does(Exchange, "EG-"), 0x87)
	defineRange(does(Exchange, "ZA-"), 0x90, 0x97)
	define(does(Compute, "GE-"), 0x63) // movsxd
	define(does(Multiply, "GEI"), 0x69, 0x6b)
	definePair(does(Compute, "-EG"), 0x85) // test
	definePair(does(Compute, "-AI"), 0xa9)
	define(does(Compute, "AA-"), 0x98)            // cltq
	define(does(Compute, "-A-").using(rdx), 0x99) // cqto
	define(does(Compute, "---").using(rcx, rsi, rdi), 0xa4, 0xa6, 0xa7)
	define(does(Compute, "-A-").using(rcx, rdi), 0xaa, 0xae, 0xaf)
	define(does(CopyWords, "DSC").using(rcx, rsi, rdi), 0xa5)
	define(does(FillWords, "DAC").using(rcx, rdi), 0xab)
}

func defineTwoByteMap(unknown pattern) {
	defineRange(does(Compute, "---"), in0F+0x18, in0F+0x1f) // prefetch and endbr64
	defineRange(does(Select, "GGE"), in0F+0x40, in0F+0x4f)
	defineRange(does(Compute, "e--"), in0F+0x90, in0F+0x9f) // set on a condition
	defineRange(does(Compute, "ZZ-"), in0F+0xc8, in0F+0xcf) // bswap
	define(does(Multiply, "GGE"), in0F+0xaf)
	define(does(Compute, "Ge-"), in0F+0xb6, in0F+0xbe)            // movzb, movsb
	define(does(Compute, "GE-"), in0F+0xb7, in0F+0xbf, in0F+0xb8) // movzw, movsw, popcnt
	define(does(Compute, "GGE"), in0F+0xbc, in0F+0xbd)            // bsf, bsr
	define(does(Compute, "-EG"), in0F+0xa3)                       // bt
	define(does(Compute, "EEG"), in0F+0xab, in0F+0xb3, in0F+0xbb) // bts, btr, btc
	define(does(Compute, "EEG"), in0F+0xa4, in0F+0xac)            // shld, shrd
	define(does(Compute, "EEG").using(rcx), in0F+0xa5, in0F+0xad) // the same by cl
	define(does(Compute, "GGE"), in0F38+0xf0)                     // crc32, and movbe as a load
	definePair(does(Compute, "EEG").using(rax), in0F+0xb1)        // cmpxchg
	definePair(does(Compute, "EEG"), in0F+0xc1)                   // xadd; see x86Operations
	bit := does(Compute, "EEI")
	define(groupOf(unknown, unknown, unknown, unknown, does(Compute, "-EI"), bit, bit, bit), in0F+0xba)
}

// defineVectors defines SSE or AVX, which share their opcodes. Most of those use no
// general register except in an address.
func defineVectors(base int) {
	of, of38, of3A := base+in0F, base+in0F38, base+in0F3A
	for _, r := range [][2]int{
		{of + 0x10, of + 0x17}, {of + 0x28, of + 0x2f}, {of + 0x50, of + 0x7f}, {of + 0xc2, of + 0xc6}, {of + 0xd0, of + 0xfe},
		{of38, of38 + 0x7f}, {of38 + 0x83, of38 + 0xdf}, {of3A, of3A + 0x5f}, {of3A + 0x64, of3A + 0xdf},
	} {
		defineRange(does(Compute, "VVW"), r[0], r[1])
	}
	define(does(Move, "VW-"), of+0x10, of+0x28, of+0x6f)
	define(does(Move, "WV-"), of+0x11, of+0x29, of+0x7f)
	define(does(Compute, "WV-"), of+0x13, of+0x17, of+0x2b, of+0xd6, of+0xe7, of3A+0x19, of3A+0x39)
	define(does(Compute, "WW-"), of+0x71, of+0x72, of+0x73) // shifts
	define(does(Compute, "-VW"), of+0x2e, of+0x2f)          // comparisons
	define(does(Compute, "---"), of+0x77)                   // vzeroupper
	define(does(Compute, "GW-"), of+0x2c, of+0x2d, of+0x50, of+0xc5, of+0xd7)
	define(does(Compute, "EV-"), of+0x7e, of3A+0x14, of3A+0x15, of3A+0x16, of3A+0x17)
	define(does(Compute, "VVE"), of+0x2a, of+0x6e, of+0xc4, of3A+0x20, of3A+0x22)
	if base == 0 {
		define(does(Compute, "EG-"), of+0xc3) // movnti
		return
	}
	define(does(Compute, "GW-"), of+0x78, of+0x79, of+0x93)
	define(does(Compute, "GEH"), of38+0xf2, of38+0xf5, of38+0xf7) // andn, bzhi, shlx and their kin
	define(does(Compute, "HE-"), of38+0xf3)                       // blsr
	define(does(Compute, "GEI"), of3A+0xf0)                       // rorx
}
