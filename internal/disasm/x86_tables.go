package disasm

// A form says what follows an opcode. The opcode maps below have one form for
// each opcode, sixteen to a row, as in appendix A of volume 2 of Intel's
// Software Developer's Manual.
const (
	formInvalid   = '-'
	formBare      = '.'
	formModRM     = 'm'
	formModRMImm8 = 'B'
	formModRMImmZ = 'Z' // "z" is 2 bytes under an operand-size prefix, else 4
	formImm8      = 'b'
	formImm16     = 'w'
	formImmZ      = 'z'
	formImmFull   = 'v' // as wide as the operand, up to 8 bytes
	formAddress   = 'a'
	formEnter     = 'e'
	formRel8      = 'j'
	formRel32     = 'J'
	formGroup     = 'g' // the ModRM byte selects the operation
	formPrefix    = 'p'
	formREX       = 'r'
	formEscape    = 'x'
	formVector    = 'V' // VEX or EVEX
)

const oneByteMap = "" +
	"mmmmbz--mmmmbz-x" + // 0
	"mmmmbz--mmmmbz--" + // 1
	"mmmmbzp-mmmmbzp-" + // 2
	"mmmmbzp-mmmmbzp-" + // 3
	"rrrrrrrrrrrrrrrr" + // 4
	"................" + // 5
	"--VmppppzZbB...." + // 6
	"jjjjjjjjjjjjjjjj" + // 7
	"BZ-Bmmmmmmmmmgmg" + // 8
	"..........-....." + // 9
	"aaaa....bz......" + // A
	"bbbbbbbbvvvvvvvv" + // B
	"BBw.VVgge.w..b-." + // C
	"mmmm---.mmmmmmmm" + // D
	"jjjjbbbbJJ-j...." + // E
	"p.pp..gg......gg" //   F

// map0F leaves out 3DNow!, SSE4a's and VMX's 78 and 79, and moves to and from
// control registers: their lengths follow other rules, and no service has them.
const map0F = "" +
	"mmmm-.....-.-m--" + // 0
	"mmmmmmmmmmmmmmmm" + // 1
	"--------mmmmmmmm" + // 2
	"......-.x-x-----" + // 3
	"mmmmmmmmmmmmmmmm" + // 4
	"mmmmmmmmmmmmmmmm" + // 5
	"mmmmmmmmmmmmmmmm" + // 6
	"BBBBmmm.----mmmm" + // 7
	"JJJJJJJJJJJJJJJJ" + // 8
	"mmmmmmmmmmmmmmmm" + // 9
	"...mBm--...mBmmm" + // A
	"mmmmmmmmmmBmmmmm" + // B
	"mmBmBBBm........" + // C
	"mmmmmmmmmmmmmmmm" + // D
	"mmmmmmmmmmmmmmmm" + // E
	"mmmmmmmmmmmmmmmm" //   F

const map0F38 = "" +
	"mmmmmmmmmmmm----" + // 0
	"m---mm-m----mmm-" + // 1
	"mmmmmm--mmmm----" + // 2
	"mmmmmm-mmmmmmmmm" + // 3
	"mm--------------" + // 4
	"----------------" + // 5
	"----------------" + // 6
	"----------------" + // 7
	"mmm-------------" + // 8
	"----------------" + // 9
	"----------------" + // A
	"----------------" + // B
	"--------mmmmmm-m" + // C
	"--------m--mmmmm" + // D
	"----------------" + // E
	"mm---mm-mmmmm---" // F

const map0F3A = "" +
	"--------BBBBBBBB" + // 0
	"----BBBB--------" + // 1
	"BBB-------------" + // 2
	"----------------" + // 3
	"BBB-B-----------" + // 4
	"----------------" + // 5
	"BBBB------------" + // 6
	"----------------" + // 7
	"----------------" + // 8
	"----------------" + // 9
	"----------------" + // A
	"----------------" + // B
	"------------B-BB" + // C
	"---------------B" + // D
	"----------------" + // E
	"B---------------" // F

// The vector maps hold the opcodes that exist under VEX, under EVEX, or both.
const vectorMap0F = "" +
	"----------------" + // 0
	"mmmmmmmm--------" + // 1
	"--------mmmmmmmm" + // 2
	"----------------" + // 3
	"-mm-mmmm--mm----" + // 4
	"mmmmmmmmmmmmmmmm" + // 5
	"mmmmmmmmmmmmmmmm" + // 6
	"BBBBmmm.mmmmmmmm" + // 7
	"----------------" + // 8
	"mmmm----mm------" + // 9
	"--------------m-" + // A
	"----------------" + // B
	"--B-BBB---------" + // C
	"mmmmmmmmmmmmmmmm" + // D
	"mmmmmmmmmmmmmmmm" + // E
	"mmmmmmmmmmmmmmm-" // F

const vectorMap0F38 = "" +
	"mmmmmmmmmmmmmmmm" + // 0
	"mmmmmmmmmmmmmmmm" + // 1
	"mmmmmmmmmmmmmmmm" + // 2
	"mmmmmmmmmmmmmmmm" + // 3
	"mmmmmmmm-m-mmmmm" + // 4
	"mmmmmm--mmmmm-m-" + // 5
	"--mmmmm-m-------" + // 6
	"mmmm-mmmmmmmmmmm" + // 7
	"---m----mmmmmmmm" + // 8
	"mmmm--m-mmmmmmmm" + // 9
	"mmmm--m-mmmmmmmm" + // A
	"mm--mmm-mmmmmmmm" + // B
	"----m-mmm-mmmm-m" + // C
	"-----------mmmmm" + // D
	"mmmmmmmmmmmmmmmm" + // E
	"--mm-mmm--------" // F

const vectorMap0F3A = "" +
	"BBBBBBB-BBBBBBBB" + // 0
	"----BBBBBBBB-BBB" + // 1
	"BBBB-BBB--------" + // 2
	"BBBB----BBBB--BB" + // 3
	"BBBBB-B-BBBBB---" + // 4
	"BB--BBBB----BB--" + // 5
	"BBBB--BBBBBBBBBB" + // 6
	"BBBB----BBBBBBBB" + // 7
	"----------------" + // 8
	"----------------" + // 9
	"----------------" + // A
	"----------------" + // B
	"--B-----------BB" + // C
	"---------------B" + // D
	"----------------" + // E
	"B---------------" // F

const vectorMap5 = "" +
	"----------------" + // 0
	"mm-----------m--" + // 1
	"----------m-mmmm" + // 2
	"----------------" + // 3
	"----------------" + // 4
	"-m------mmmmmmmm" + // 5
	"--------------m-" + // 6
	"--------mmmmmmm-" + // 7
	"----------------" + // 8
	"----------------" + // 9
	"----------------" + // A
	"----------------" + // B
	"----------------" + // C
	"----------------" + // D
	"----------------" + // E
	"----------------" // F

const vectorMap6 = "" +
	"----------------" + // 0
	"---m------------" + // 1
	"------------mm--" + // 2
	"----------------" + // 3
	"--mm--------mmmm" + // 4
	"------mm--------" + // 5
	"----------------" + // 6
	"----------------" + // 7
	"----------------" + // 8
	"------m-mmmmmmmm" + // 9
	"------m-mmmmmmmm" + // A
	"------m-mmmmmmmm" + // B
	"----------------" + // C
	"------mm--------" + // D
	"----------------" + // E
	"----------------" // F

// vectorMaps is indexed by the map number of a VEX or EVEX prefix.
var vectorMaps = [...]string{1: vectorMap0F, 2: vectorMap0F38, 3: vectorMap0F3A, 5: vectorMap5, 6: vectorMap6}

// oneByteOps classifies the opcodes whose class does not depend on other bytes.
var oneByteOps = func() (ops [256]Op) {
	for i := range 16 {
		ops[0x70+i] = Branch
	}
	for i := range 8 {
		ops[0x50+i] = Push
	}
	ops[0x8d], ops[0x90] = Lea, Nop
	ops[0xc2], ops[0xc3] = Ret, Ret
	ops[0xcc], ops[0xcd], ops[0xf1], ops[0xf4] = Trap, Trap, Trap, Trap
	ops[0xe8], ops[0xe9], ops[0xeb] = Call, Jump, Jump
	return ops
}()

// modRMLengths gives, for a ModRM byte, the length of that byte, the SIB byte
// and the displacement. It lacks the displacement that a SIB byte can ask for.
var modRMLengths = func() (lengths [256]uint8) {
	for modRM := range lengths {
		mod, rm := modRM>>6, modRM&7
		n := [4]uint8{1, 2, 5, 1}[mod]
		if mod != 3 && rm == 4 {
			n++
		}
		if mod == 0 && rm == 5 {
			n += 4
		}
		lengths[modRM] = n
	}
	return lengths
}()
