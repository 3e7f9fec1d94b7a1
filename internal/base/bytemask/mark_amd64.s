//go:build !purego

#include "textflag.h"

// MARK sets a bit of out for each of 32 bytes that equals Y0 or Y1, or is at most Y2. Y3 gathers the bytes' bits.
#define MARK(at, out) \
	VMOVDQU   at(SI), Y4 \
	VPOR      Y4, Y3, Y3 \
	VPCMPEQB  Y4, Y0, Y5 \
	VPCMPEQB  Y4, Y1, Y6 \
	VPMINUB   Y4, Y2, Y7 \
	VPCMPEQB  Y4, Y7, Y7 \
	VPOR      Y5, Y6, Y5 \
	VPOR      Y5, Y7, Y5 \
	VPMOVMSKB Y5, out

// func markAVX2(dst, text []byte, x, y byte) (high bool)
TEXT ·markAVX2(SB), NOSPLIT, $0-57
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         text_base+24(FP), SI
	MOVBLZX      x+48(FP), AX
	VMOVD        AX, X0
	VPBROADCASTB X0, Y0
	MOVBLZX      y+49(FP), AX
	VMOVD        AX, X1
	VPBROADCASTB X1, Y1
	MOVL         $0x1f, AX
	VMOVD        AX, X2
	VPBROADCASTB X2, Y2
	VPXOR        Y3, Y3, Y3
	SHRQ         $3, CX
	JZ           done

loop:
	MARK(0, AX)
	MARK(32, BX)
	MOVL AX, (DI)
	MOVL BX, 4(DI)
	ADDQ $64, SI
	ADDQ $8, DI
	DECQ CX
	JNZ  loop

done:
	VPMOVMSKB Y3, AX
	TESTL     AX, AX
	SETNE     high+56(FP)
	VZEROUPPER
	RET
