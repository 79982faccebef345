#include "textflag.h"

TEXT ·bare(SB),NOSPLIT|NOFRAME,$0
	PUSHQ	CX
	SUBQ	$64, SP
	CALL	wait<>(SB)
	ADDQ	$64, SP
	POPQ	CX
	RET

TEXT wait<>(SB),NOSPLIT|NOFRAME,$0
again:
	MOVQ	$34, AX // pause
	SYSCALL
	CMPQ	AX, $0
	JNE	again
	RET
