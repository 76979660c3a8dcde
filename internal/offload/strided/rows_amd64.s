#include "textflag.h"

#define ARGUMENTS \
	MOVQ dst+0(FP), DI        \
	MOVQ src+8(FP), SI        \
	MOVQ count+16(FP), CX     \
	MOVQ dstStride+24(FP), R8 \
	MOVQ srcStride+32(FP), R9

// COPY_ROWS prefetches 64 rows ahead, and at least 2 KiB. A prefetch past the end of an allocation does no harm.
#define COPY_ROWS(move) \
	MOVQ       $2048, AX    \
	IMUL3Q     $64, R8, R10 \
	IMUL3Q     $64, R9, R11 \
	CMPQ       R10, AX      \
	CMOVQLT    AX, R10      \
	CMPQ       R11, AX      \
	CMOVQLT    AX, R11      \
row:                        \
	PREFETCHT0 (DI)(R10*1)  \
	PREFETCHT0 (SI)(R11*1)  \
	move       (SI), AX     \
	move       AX, (DI)     \
	ADDQ       R8, DI       \
	ADDQ       R9, SI       \
	DECQ       CX           \
	JNZ        row

// func copyRows4(dst, src unsafe.Pointer, count, dstStride, srcStride int)
TEXT ·copyRows4(SB), NOSPLIT, $0-40
	ARGUMENTS
	COPY_ROWS(MOVL)
	RET

// func copyRows8(dst, src unsafe.Pointer, count, dstStride, srcStride int)
TEXT ·copyRows8(SB), NOSPLIT, $0-40
	ARGUMENTS
	COPY_ROWS(MOVQ)
	RET

// func bypassRows(dst, src unsafe.Pointer, count, dstStride, srcStride, row int)
TEXT ·bypassRows(SB), NOSPLIT, $0-48
	ARGUMENTS
	MOVQ row+40(FP), DX

row:
	LEAQ (SI)(R9*1), R11
	XORQ BX, BX

word:
	PREFETCHT0 (R11)(BX*1) // the next row
	MOVQ    (SI)(BX*1), AX
	MOVNTIQ AX, (DI)(BX*1)
	ADDQ    $8, BX
	CMPQ    BX, DX
	JLT     word
	ADDQ    R8, DI
	ADDQ    R9, SI
	DECQ    CX
	JNZ     row
	RET

// func fenceBypassed()
TEXT ·fenceBypassed(SB), NOSPLIT, $0-0
	SFENCE
	RET
