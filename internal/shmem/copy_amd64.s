#include "textflag.h"

// func moveString(dst, src *byte, n int)
TEXT ·moveString(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	REP; MOVSB
	RET

#define LOAD(from, a, b, c, d) \
	VMOVDQU (from), a   \
	VMOVDQU 32(from), b \
	VMOVDQU 64(from), c \
	VMOVDQU 96(from), d

// STORE also advances its pointer.
#define STORE(move, to, a, b, c, d) \
	move a, (to)   \
	move b, 32(to) \
	move c, 64(to) \
	move d, 96(to) \
	ADDQ $128, to

// MOVE moves CX bytes from SI to DI with the given instruction.
#define MOVE(move) \
loop:                               \
	LOAD(SI, Y0, Y1, Y2, Y3)        \
	STORE(move, DI, Y0, Y1, Y2, Y3) \
	ADDQ $128, SI                   \
	SUBQ $128, CX                   \
	JNZ  loop                       \
	VZEROUPPER

// func moveVectors(dst, src *byte, n int)
TEXT ·moveVectors(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVE(VMOVDQU)
	RET

// func moveVectorsBypassing(dst, src *byte, n int)
TEXT ·moveVectorsBypassing(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVE(VMOVNTDQ)
	SFENCE
	RET

// A block's lines are in the neighbour's cache, from which the processor by itself fetches too few at a time. They are
// therefore prefetched so many bytes ahead. Those behind the block's end may be in use there, and are left alone.
#define AHEAD 4096

// EXCHANGE moves CX bytes from DX to DI with the given instruction, and from SI to DX.
#define EXCHANGE(move) \
loop:                                  \
	CMPQ CX, $AHEAD                    \
	JLE  fetched                       \
	PREFETCHT0 AHEAD(DX)               \
	PREFETCHT0 (AHEAD+64)(DX)          \
fetched:                               \
	LOAD(DX, Y0, Y1, Y2, Y3)           \
	LOAD(SI, Y4, Y5, Y6, Y7)           \
	STORE(move, DI, Y0, Y1, Y2, Y3)    \
	STORE(VMOVDQU, DX, Y4, Y5, Y6, Y7) \
	ADDQ $128, SI                      \
	SUBQ $128, CX                      \
	JNZ  loop                          \
	VZEROUPPER

// func exchangeVectors(dst, block, src *byte, n int)
TEXT ·exchangeVectors(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ block+8(FP), DX
	MOVQ src+16(FP), SI
	MOVQ n+24(FP), CX
	EXCHANGE(VMOVDQU)
	RET

// func exchangeVectorsBypassing(dst, block, src *byte, n int)
TEXT ·exchangeVectorsBypassing(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ block+8(FP), DX
	MOVQ src+16(FP), SI
	MOVQ n+24(FP), CX
	EXCHANGE(VMOVNTDQ)
	SFENCE
	RET

// Go's assembler lacks PREFETCHW.
//
// func PrefetchToWrite(p unsafe.Pointer)
TEXT ·PrefetchToWrite(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08             // PREFETCHW (AX)
	BYTE $0x0f; BYTE $0x0d; BYTE $0x48; BYTE $0x40 // PREFETCHW 64(AX)
	RET
