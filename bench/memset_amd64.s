#include "textflag.h"

// The size from which string stores take over: glibc's x86_rep_stosb_threshold.
#define STRING_FROM 2048

// func memsetAVX2(s []byte, b byte)
// The last store of each kind ends at the end of s, and may overlap the one before it.
TEXT ·memsetAVX2(SB), NOSPLIT, $0-25
	MOVQ    s_base+0(FP), DI
	MOVQ    s_len+8(FP), CX
	MOVBLZX b+24(FP), AX
	CMPQ    CX, $8
	JB      bytes
	CMPQ    CX, $STRING_FROM
	JAE     string
	VMOVD   AX, X0
	CMPQ    CX, $32
	JAE     vectors

	VPBROADCASTB X0, X0
	LEAQ         -8(DI)(CX*1), SI

word:
	VMOVQ X0, (DI)
	ADDQ  $8, DI
	CMPQ  DI, SI
	JB    word
	VMOVQ X0, (SI)
	RET

vectors:
	VPBROADCASTB X0, Y0
	LEAQ         -32(DI)(CX*1), SI
	SHRQ         $7, CX
	JZ           rest

four:
	VMOVDQU Y0, (DI)
	VMOVDQU Y0, 32(DI)
	VMOVDQU Y0, 64(DI)
	VMOVDQU Y0, 96(DI)
	ADDQ    $128, DI
	DECQ    CX
	JNZ     four

rest:
	CMPQ    DI, SI
	JAE     last
	VMOVDQU Y0, (DI)
	ADDQ    $32, DI
	JMP     rest

last:
	VMOVDQU Y0, (SI)
	VZEROUPPER
	RET

string:
	REP; STOSB
	RET

bytes:
	DECQ CX
	JS   done
	MOVB AX, (DI)(CX*1)
	JMP  bytes

done:
	RET
