/* Written by scripts/fit_coefficients.py. Errors are relative, before rounding. */
#pragma once

/* exp x = 1 + x + x^2 P(x); errors 1.4e-08 and 1.9e-17 */
#define RL_EXP_float FIRST(0x1.6b6f4ap-10f), THEN(0x1.1227c2p-7f), THEN(0x1.55571ap-5f), \
    THEN(0x1.5554bp-3f), THEN(0x1.fffffep-2f)
#define RL_EXP_double FIRST(0x1.ae862ec969cdfp-26), THEN(0x1.28a2d69790556p-22), \
    THEN(0x1.71de77eaf4a5ep-19), THEN(0x1.a019a664048fdp-16), THEN(0x1.a01a017bfb78ap-13), \
    THEN(0x1.6c16c17f3f25cp-10), THEN(0x1.1111111117c4ap-7), THEN(0x1.55555555520e5p-5), \
    THEN(0x1.555555555553ep-3), THEN(0x1.0000000000005p-1)

/* x coth x = 1 + x^2 P(x^2); errors 2.2e-09 and 8.7e-19 */
#define RL_COTH_float FIRST(-0x1.6aa3a2p-6f), THEN(0x1.55551ep-2f)
#define RL_COTH_double FIRST(0x1.637545828d5a3p-16), THEN(-0x1.bbd419c5d5446p-13), \
    THEN(0x1.1566aaf187684p-9), THEN(-0x1.6c16c16beba6bp-6), THEN(0x1.555555555553ep-2)

/* sinh x = x + x^3 P(x^2); errors 3.1e-10 and 2.6e-19 */
#define RL_SINH_float FIRST(0x1.75a3acp-19f), THEN(0x1.a02162p-13f), THEN(0x1.1110e2p-7f), \
    THEN(0x1.555556p-3f)
#define RL_SINH_double FIRST(0x1.b5a9a9c58dc82p-41), THEN(0x1.61174f27b4b15p-33), \
    THEN(0x1.ae646f3017689p-26), THEN(0x1.71de3a3bc9632p-19), THEN(0x1.a01a01a0367dep-13), \
    THEN(0x1.1111111111021p-7), THEN(0x1.5555555555556p-3)

/* 2 atanh x = 2 x + x^3 P(x^2); errors 8.1e-10 and 1.2e-18 */
#define RL_LOG_float FIRST(0x1.31e0e2p-2f), THEN(0x1.995ed4p-2f), THEN(0x1.55557ap-1f)
#define RL_LOG_double FIRST(0x1.2f0a99dda9a58p-3), THEN(0x1.39a133a45149dp-3), \
    THEN(0x1.7466444ded302p-3), THEN(0x1.c71c51edd2bbap-3), THEN(0x1.24924942157d7p-2), \
    THEN(0x1.999999997fadap-2), THEN(0x1.5555555555593p-1)

/* 2 atanh x = 2 x + 2 x^3 / 3 + x^5 P(x^2); errors 8.5e-12 and 1.1e-20 */
#define RL_LONG_LOG_float FIRST(0x1.dfa11ep-3f), THEN(0x1.24528p-2f), THEN(0x1.999ap-2f)
#define RL_LONG_LOG_double FIRST(0x1.0e485e9f7829fp-3), THEN(0x1.0f7f468961de6p-3), \
    THEN(0x1.3b1ef35e01f4p-3), THEN(0x1.745ce9b858d7dp-3), THEN(0x1.c71c722ded39p-3), \
    THEN(0x1.24924924576c1p-2), THEN(0x1.9999999999b34p-2)

/* sin x = x + x^3 P(x^2); errors 9.8e-09 and 1.1e-19 */
#define RL_SIN_float FIRST(-0x1.979014p-13f), THEN(0x1.1101bcp-7f), THEN(-0x1.555536p-3f)
#define RL_SIN_double FIRST(-0x1.a73b4d04c6837p-41), THEN(0x1.6117dbc8a4fd3p-33), \
    THEN(-0x1.ae644115f8aa6p-26), THEN(0x1.71de3a41cfd0fp-19), THEN(-0x1.a01a01a0070ffp-13), \
    THEN(0x1.1111111111087p-7), THEN(-0x1.5555555555555p-3)

/* cos x = 1 + x^2 P(x^2); errors 4.1e-10 and 3.8e-19 */
#define RL_COS_float FIRST(0x1.984428p-16f), THEN(-0x1.6c05b6p-10f), THEN(0x1.55553ep-5f), \
    THEN(-0x1p-1f)
#define RL_COS_double FIRST(-0x1.8ea1d5858c482p-37), THEN(0x1.1ee7b18dc9abap-29), \
    THEN(-0x1.27e4f46ded384p-22), THEN(0x1.a01a01972f23ep-16), THEN(-0x1.6c16c16c1133ap-10), \
    THEN(0x1.555555555552cp-5), THEN(-0x1p-1)

/* asin x = x + x^3 P(x^2); errors 4.9e-09 and 1.5e-17 */
#define RL_ASIN_float FIRST(0x1.595046p-5f), THEN(0x1.8c4b88p-6f), THEN(0x1.747a92p-5f), \
    THEN(0x1.33020cp-4f), THEN(0x1.5555c8p-3f)
#define RL_ASIN_double FIRST(0x1.0557c98f2996bp-5), THEN(-0x1.099316199d2dfp-6), \
    THEN(0x1.3fcb439658508p-6), THEN(0x1.ac0c9f6791fb4p-8), THEN(0x1.8ebbd55ad26c8p-7), \
    THEN(0x1.c6feda60421ffp-7), THEN(0x1.1c6bd36e23f69p-6), THEN(0x1.6e89f52f79bf5p-6), \
    THEN(0x1.f1c72c2f3c134p-6), THEN(0x1.6db6db4297026p-5), THEN(0x1.333333336e594p-4), \
    THEN(0x1.5555555555391p-3)

/* atan x = x + x^3 P(x^2); errors 1.7e-08 and 4.7e-18 */
#define RL_ATAN_float FIRST(0x1.7d9a82p-9f), THEN(-0x1.0b8ffep-6f), THEN(0x1.617edap-5f), \
    THEN(-0x1.3520fp-4f), THEN(0x1.b4c7fcp-4f), THEN(-0x1.2307acp-3f), THEN(0x1.99789p-3f), \
    THEN(-0x1.5554dap-2f)
#define RL_ATAN_double FIRST(0x1.ba920df273e5cp-17), THEN(-0x1.3e5cd5dbd9f75p-13), \
    THEN(0x1.b2ff0d949ba83p-11), THEN(-0x1.7986c5d891445p-9), THEN(0x1.d70abbf26bbcep-8), \
    THEN(-0x1.c714052f1a284p-7), THEN(0x1.67faaff5955a5p-6), THEN(-0x1.e9c3de66ed051p-6), \
    THEN(0x1.2c1d20fd42e0fp-5), THEN(-0x1.599b73cdeeaa7p-5), THEN(0x1.82d78b3d081b4p-5), \
    THEN(-0x1.ae5d768a61602p-5), THEN(0x1.e1bb6cce1a998p-5), THEN(-0x1.110e4c358b174p-4), \
    THEN(0x1.3b1365fb53c83p-4), THEN(-0x1.745d11a06b12p-4), THEN(0x1.c71c717efc1bep-4), \
    THEN(-0x1.249249237b8e9p-3), THEN(0x1.9999999995492p-3), THEN(-0x1.5555555555525p-2)

/* erf x = x + x P(x^2); errors 1.5e-09 and 1.3e-17 */
#define RL_ERF_float FIRST(0x1.48ee8ep-14f), THEN(-0x1.a3c98p-11f), THEN(0x1.53ff94p-8f), \
    THEN(-0x1.b7f858p-6f), THEN(0x1.ce2cfp-4f), THEN(-0x1.81273ep-2f), THEN(0x1.06eba8p-3f)
#define RL_ERF_double FIRST(-0x1.aacff7b5b0f5cp-31), THEN(0x1.d6cb08df3bf87p-27), \
    THEN(-0x1.5bfaa134fa4a6p-23), THEN(0x1.b97d981edcabfp-20), THEN(-0x1.f4ca0d70ad3a3p-17), \
    THEN(0x1.f9a2b5fe690b9p-14), THEN(-0x1.c02db004d2bfcp-11), THEN(0x1.565bccf76ce8ap-8), \
    THEN(-0x1.b82ce311e9fc3p-6), THEN(0x1.ce2f21a0407a8p-4), THEN(-0x1.812746b0379bp-2), \
    THEN(0x1.06eba8214db68p-3)

/* erfc x = exp(-x^2) / sqrt(pi) / (x + P(x) / Q(x)); errors 4.9e-08 and 4.5e-18 */
#define RL_ERFC_P_float FIRST(0x1.758938p-6f), THEN(0x1.274ccap-3f), THEN(0x1.95ff7cp-2f), \
    THEN(0x1.20dd76p-1f)
#define RL_ERFC_Q_float FIRST(0x1.75d8c2p-5f), THEN(0x1.2640d6p-2f), THEN(0x1.b31bcap-1f), \
    THEN(0x1.58c91ep+0f), THEN(0x1p+0f)
#define RL_ERFC_P_double FIRST(0x1.302b39aee7e76p-17), THEN(0x1.942253d0e41b2p-13), \
    THEN(0x1.07d1f254dc09dp-9), THEN(0x1.b7156d00d1126p-7), THEN(0x1.fe8f15842979p-5), \
    THEN(0x1.ada206f29b8bap-3), THEN(0x1.065bb0053f2dfp-1), THEN(0x1.c3cfe48f4bd82p-1), \
    THEN(0x1.f920d126121bep-1), THEN(0x1.20dd750429b6dp-1)
#define RL_ERFC_Q_double FIRST(0x1.302b39af5b6adp-16), THEN(0x1.942253cd22313p-12), \
    THEN(0x1.09021d9cae8eap-8), THEN(0x1.bd65f5cf9b1acp-6), THEN(0x1.0777d9dbc3b2dp-3), \
    THEN(0x1.c87bc2da15014p-2), THEN(0x1.24bf53ab6125ep+0), THEN(0x1.12b83add015aap+1), \
    THEN(0x1.6a7d939c1cf61p+1), THEN(0x1.32454a12c9891p+1), THEN(0x1p+0)

/* 2 / pi in two pieces, for floats below each power of 2. Leading digits are left out
   where they would only add whole turns. */
#define RL_QUARTERS_HIGH_50 0x1.45f306dc9c883p-1
#define RL_QUARTERS_LOW_50 -0x1.6b01ec5417056p-55
#define RL_QUARTERS_HIGH_76 -0x1.1b1bbead603d9p-28
#define RL_QUARTERS_LOW_76 0x1.5f47d4d377037p-82
#define RL_QUARTERS_HIGH_102 -0x1.5ac07b1505c16p-53
#define RL_QUARTERS_LOW_102 0x1.a6ee06db14acdp-107
#define RL_QUARTERS_HIGH_128 -0x1.505c1596447e5p-81
#define RL_QUARTERS_LOW_128 0x1.b14acc9e21c82p-135

/* Row k is 2^(32 k) / (2 pi) in four pieces, likewise, for doubles from 2^(32 k + 1).
   The first piece is a multiple of 1/2, and so is short enough for an exact product. */
static const double rl_turns[32 * 4] = {
    0x0p+0, 0x1.45f306dc9c883p-3, -0x1.6b01ec5417056p-57, -0x1.6447e493ad4cep-111,
    0x1.45f306dcp+29, 0x1.391054a7f09d6p-4, -0x1.70565911f924fp-61, 0x1.2b3278872084p-115,
    -0x1.9f246c6efab58p+48, -0x1.ec54170565912p-9, 0x1.b6c52b3278872p-67, 0x1.07f9458eaf7afp-124,
    0x1.054a7f09d5f48p+48, -0x1.596447e493ad5p-7, 0x1.93c439041fe51p-62, 0x1.8eaf7aef1586ep-116,
    0x1.d5f47d4d377p+48, 0x1.b6c52b3278872p-3, 0x1.07f9458eaf7afp-60, -0x1.d4f246dc8e2dfp-117,
    -0x1.6447e493ad4ccp+49, -0x1.8778df7c035d4p-3, 0x1.d5ef5de2b0db9p-57, 0x1.1b8e909374b8p-112,
    0x1.4acc9e21c821p+47, -0x1.ae9c5421443aap-10, 0x1.b7246e3a424ddp-66, 0x1.700324977504fp-121,
    0x1.c820ff28b1d6p+47, -0x1.0a21d4f246dc9p-5, 0x1.d2126e9700325p-61, -0x1.a22bec5cdbc6p-115,
    -0x1.d38a84288753cp+49, -0x1.236e4716f6c8bp-4, -0x1.1ff9b6d115f63p-58, 0x1.921cfe1deb1cbp-114,
    -0x1.0ea79236e4718p+48, 0x1.09374b801924cp-4, -0x1.15f62e6de301ep-58, -0x1.0a71a76b2c609p-113,
    0x1.1b8e909374b8p+48, 0x1.924bba8274648p-8, 0x1.cfe1deb1cb12ap-62, -0x1.63045df7282b4p-116,
    0x1.ba5c00c925dd4p+49, 0x1.3a32439fc3bd6p-7, 0x1.cb129a73ee882p-62, 0x1.afa975da24275p-117,
    0x1.25dd413a32438p+49, 0x1.fc3bd63962535p-3, -0x1.822efb9415a29p-59, 0x1.a24274ce38136p-113,
    -0x1.cdbc603c429c8p+49, 0x1.62534e7dd1047p-3, -0x1.0568a25dbd8b3p-57, -0x1.c7eca5d040df6p-113,
    -0x1.0a71a76b2c61p+47, 0x1.d1046bea5d769p-3, -0x1.bd8b31c7eca5dp-57, -0x1.037d8cdc538dp-115,
    0x1.34e7dd1046becp+49, -0x1.a28976f62cc72p-3, 0x1.35a2fbf209cc9p-61, -0x1.4e33e566305b2p-117,
    0x1.1afa975da242p+47, 0x1.d338e04d68bfp-3, -0x1.bec66e29c67cbp-58, 0x1.9cfa4e422fc5ep-113,
    -0x1.2edec598e3f68p+48, 0x1.68befc827323bp-3, -0x1.c67cacc60b638p-58, 0x1.17e2ef7e4a0ecp-112,
    -0x1.c7eca5d040dfp+47, -0x1.8cdc538cf9599p-3, 0x1.f49c845f8bbep-58, -0x1.b5f13801da001p-112,
    -0x1.037d8cdc538cp+45, -0x1.f2b3182d8dee8p-4, -0x1.d1081b5f13802p-60, 0x1.2fffbc0b301fep-115,
    -0x1.c538cf9598c18p+49, 0x1.3908bf177bf25p-3, 0x1.d8ffc4bffef03p-61, -0x1.9fc04343b9d29p-116,
    -0x1.98c16c6f740e8p+49, -0x1.081b5f13801dap-4, -0x1.0fd33f8086877p-69, -0x1.d297d64b824b2p-124,
    0x1.17e2ef7e4a0fp+48, -0x1.c00ed00043f4dp-3, 0x1.fde5e2316b415p-63, -0x1.2e092c98130d8p-118,
    -0x1.b5f13801dap+48, -0x1.0fd33f8086877p-5, -0x1.d297d64b824b2p-60, -0x1.8130d834f648bp-114,
    -0x1.da00087e99fcp+48, -0x1.0d0ee74a5f593p-6, 0x1.f6d367ecf27cbp-62, 0x1.36e9e8c7ecd3dp-119,
    0x1.6603fbcbc463p+48, -0x1.4beb25c12593p-3, -0x1.30d834f648b0cp-58, 0x1.8fd9a797fa8b6p-112,
    0x1.e2316b414da4p+49, -0x1.25930261b069fp-3, 0x1.b74f463f669e6p-58, -0x1.5d28ad8453814p-118,
    0x1.4da3eda6cfdap+49, -0x1.b069ec9161738p-3, -0x1.32c3402ba515bp-59, -0x1.14e050683a131p-116,
    -0x1.30261b069ec9p+49, -0x1.61738132c3403p-3, 0x1.16ba93dd63f5fp-57, 0x1.7c5ecf41ce7dep-112,
    0x1.6136e9e8c7eccp+49, 0x1.3cbfd45aea4f7p-3, 0x1.63f5f2f8bd9e8p-57, 0x1.ce7de294a4baap-112,
    0x1.8fd9a797fa8b8p+48, -0x1.15b08a7028342p-3, 0x1.7b3d0739f78a5p-58, 0x1.497535fdafd89p-113,
    -0x1.5d28ad84538p+42, -0x1.41a0e84c2f8c6p-6, -0x1.0eb5ada2b2809p-63, -0x1.0277039517bd5p-117,
};
