# Stands for every kernel's code: two source lines of 16 bytes each. It is linked at 0x1000.
    .text
    .file 1 "/src/kernels.hip"
    .loc 1 10
    nop
    .balign 16
    .loc 1 11
    nop
    .balign 16
