#include "go_asm.h"
#include "textflag.h"

// func capture(s *Stack, frames int)
TEXT ·capture(SB), NOSPLIT|NOFRAME, $0-16
	MOVD s+0(FP), R0
	MOVD frames+8(FP), R1
	MOVD R29, R2
	MOVD R30, R3
	MOVD $0, R4
	MOVD 0(g), R5 // the bounds of the goroutine's stack
	MOVD 8(g), R6

next:
	MOVD R3, (R0)(R4<<3)
	ADD  $1, R4
	CMP  R1, R4
	BGE  end
	CMP  R5, R2
	BLO  end
	CMP  R6, R2
	BHS  end
	MOVD 8(R2), R3
	MOVD (R2), R2
	B    next

end:
	CMP  $const_Depth, R4
	BGE  done
	MOVD ZR, (R0)(R4<<3)

done:
	RET
