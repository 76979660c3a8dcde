#include "go_asm.h"
#include "textflag.h"

// func capture(s *Stack, frames int)
TEXT ·capture(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ s+0(FP), DI
	MOVQ frames+8(FP), CX
	MOVQ BP, SI
	MOVQ (SP), AX
	XORL BX, BX

next:
	MOVQ  AX, (DI)(BX*8)
	INCQ  BX
	CMPQ  BX, CX
	JGE   end
	TESTQ SI, SI
	JZ    end
	MOVQ  8(SI), AX
	MOVQ  (SI), SI
	JMP   next

end:
	CMPQ BX, $const_Depth
	JGE  done
	MOVQ $0, (DI)(BX*8)

done:
	RET
