"""The numbers that the SPIR-V specification gives to what SparseWave writes or fixes up."""

from enum import IntEnum


class Op(IntEnum):
    Name = 5
    String = 7
    Line = 8
    ExtInstImport = 11
    ExtInst = 12
    MemoryModel = 14
    EntryPoint = 15
    ExecutionMode = 16
    Capability = 17
    TypeVoid = 19
    TypeBool = 20
    TypeInt = 21
    TypeFloat = 22
    TypeVector = 23
    TypeArray = 28
    TypePointer = 32
    TypeFunction = 33
    ConstantTrue = 41
    ConstantFalse = 42
    Constant = 43
    ConstantNull = 46
    Function = 54
    FunctionParameter = 55
    FunctionEnd = 56
    FunctionCall = 57
    Variable = 59
    Load = 61
    Store = 62
    AccessChain = 65
    InBoundsAccessChain = 66
    PtrAccessChain = 67
    InBoundsPtrAccessChain = 70
    Decorate = 71
    CompositeConstruct = 80
    CompositeExtract = 81
    CopyObject = 83
    ConvertFToU = 109
    ConvertFToS = 110
    ConvertSToF = 111
    ConvertUToF = 112
    UConvert = 113
    SConvert = 114
    FConvert = 115
    Bitcast = 124
    FNegate = 127
    IAdd = 128
    FAdd = 129
    ISub = 130
    FSub = 131
    IMul = 132
    FMul = 133
    UDiv = 134
    SDiv = 135
    FDiv = 136
    UMod = 137
    SRem = 138
    FRem = 140
    IsNan = 156
    IsInf = 157
    IsFinite = 158
    Ordered = 162
    Unordered = 163
    LogicalNotEqual = 165
    LogicalOr = 166
    LogicalAnd = 167
    Select = 169
    IEqual = 170
    INotEqual = 171
    UGreaterThan = 172
    SGreaterThan = 173
    UGreaterThanEqual = 174
    SGreaterThanEqual = 175
    ULessThan = 176
    SLessThan = 177
    ULessThanEqual = 178
    SLessThanEqual = 179
    FOrdEqual = 180
    FUnordEqual = 181
    FOrdNotEqual = 182
    FUnordNotEqual = 183
    FOrdLessThan = 184
    FUnordLessThan = 185
    FOrdGreaterThan = 186
    FUnordGreaterThan = 187
    FOrdLessThanEqual = 188
    FUnordLessThanEqual = 189
    FOrdGreaterThanEqual = 190
    FUnordGreaterThanEqual = 191
    ShiftRightLogical = 194
    ShiftRightArithmetic = 195
    ShiftLeftLogical = 196
    BitwiseOr = 197
    BitwiseXor = 198
    BitwiseAnd = 199
    ControlBarrier = 224
    AtomicLoad = 227
    AtomicStore = 228
    AtomicCompareExchange = 230
    AtomicIAdd = 234
    AtomicUMin = 237
    AtomicOr = 241
    Phi = 245
    Label = 248
    Branch = 249
    BranchConditional = 250
    Return = 253
    ReturnValue = 254
    GroupNonUniformShuffle = 345


class Capability(IntEnum):
    Addresses = 4
    Linkage = 5
    Kernel = 6
    Vector16 = 7
    Float16Buffer = 8
    Float64 = 10
    Int64 = 11
    Int64Atomics = 12
    Int16 = 22
    Int8 = 39
    SubgroupDispatch = 58
    GroupNonUniformShuffle = 65


class StorageClass(IntEnum):
    Input = 1
    Workgroup = 4
    CrossWorkgroup = 5
    Function = 7


class BuiltIn(IntEnum):
    NumWorkgroups = 24
    WorkgroupSize = 25
    WorkgroupId = 26
    LocalInvocationId = 27
    GlobalInvocationId = 28


class ExecutionMode(IntEnum):
    LocalSize = 17
    ContractionOff = 31
    SubgroupSize = 35


class Decoration(IntEnum):
    BuiltIn = 11
    LinkageAttributes = 41
    Alignment = 44


class Linkage(IntEnum):
    Export = 0
    Import = 1


class ThreadScope(IntEnum):
    Device = 1
    Workgroup = 2
    Subgroup = 3


class Semantics(IntEnum):
    Relaxed = 0
    AcquireRelease = 0x8
    SequentiallyConsistent = 0x10
    WorkgroupMemory = 0x100
    CrossWorkgroupMemory = 0x200


class MemoryAccess(IntEnum):
    Volatile = 0x1
    Aligned = 0x2
    Nontemporal = 0x4


class OpenCl(IntEnum):
    """The extended instructions of `OpenCL.std`."""

    atan = 6
    ceil = 12
    copysign = 13
    cos = 14
    erf = 18
    exp = 19
    exp2 = 20
    expm1 = 22
    fabs = 23
    floor = 25
    fma = 26
    fmax = 27
    fmin = 28
    log = 37
    log2 = 38
    log10 = 39
    log1p = 40
    pow = 48
    rint = 53
    round = 55
    rsqrt = 56
    sin = 57
    sqrt = 61
    tan = 62
    tanh = 63
    trunc = 66
    s_abs = 141
    clz = 151
    ctz = 152
    s_max = 156
    u_max = 157
    s_min = 158
    u_min = 159
    popcount = 166
    vload_half = 173
    vstore_half_r = 176


ADDRESSING_MODELS = {32: 1, 64: 2}
OPENCL_MEMORY_MODEL = 2
KERNEL_EXECUTION_MODEL = 6
NO_FUNCTION_CONTROL = 0
ROUND_TO_NEAREST_EVEN = 0
