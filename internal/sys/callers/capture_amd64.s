#include "textflag.h"

// FRAME stores entry i, unless the stack ends before it.
#define FRAME(i) \
	ADDQ $8, DI    \
	CMPQ CX, $i    \
	JLE  end       \
	CMPQ SI, SP    \
	JCS  end       \
	CMPQ SI, DX    \
	JCC  end       \
	MOVQ 8(SI), AX \
	MOVQ (SI), SI  \
	MOVQ AX, (DI)

// The loop over the Depth entries is unrolled, since the processor would often mispredict its end.
//
// func capture(s *Stack, frames int)
TEXT ·capture(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ s+0(FP), DI
	MOVQ frames+8(FP), CX
	MOVQ (TLS), DX
	MOVQ 8(DX), DX // the top of the goroutine's stack
	MOVQ BP, SI
	MOVQ (SP), AX
	MOVQ AX, (DI)
	FRAME(1)
	FRAME(2)
	FRAME(3)
	FRAME(4)
	FRAME(5)
	FRAME(6)
	FRAME(7)
	FRAME(8)
	FRAME(9)
	FRAME(10)
	FRAME(11)
	FRAME(12)
	FRAME(13)
	FRAME(14)
	FRAME(15)
	RET

end:
	MOVQ $0, (DI)
	RET
