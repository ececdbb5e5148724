"""How dtypes are spelled, and the dtypes of Python's own values."""

from ampfix.analysis.library.names import words


def by_name(**groups: str) -> dict[str, str]:
    """A table from each listed name to the keyword that lists it."""
    return {name: result for result, listed in groups.items() for name in listed.split()}


DTYPE_HOMES = ("numpy.", "builtins.", "torch.", "tensorflow.")

NAMES = by_name(
    float64="float64 float double float_ longdouble f8 <f8 d",
    float32="float32 single f4 <f4 f",
    float16="float16 half f2",
    bfloat16="bfloat16",
    int64="int int64 int32 long int_ intp intc uint32 uint64 longlong i8 i4",
    int16="int16 int8 uint16 short byte",
    uint8="uint8 ubyte u1",
    bool="bool bool_ bool8",
    complex="complex complex64 complex128 complex_ cfloat cdouble csingle",
    object="object object_ str str_ string category",
)

TORCH_NAMES = by_name(
    float64="float64 double DoubleTensor",
    float32="float32 float FloatTensor Tensor",
    float16="float16 half HalfTensor",
    bfloat16="bfloat16 BFloat16Tensor",
    int64="int64 long int32 int LongTensor IntTensor",
    int16="int16 short int8 ShortTensor CharTensor",
    uint8="uint8 ByteTensor",
    bool="bool BoolTensor",
    complex="complex64 complex128 cfloat cdouble",
)

FLOAT_CONSTANTS = words("numpy.pi numpy.e numpy.inf numpy.nan math.pi math.e math.inf torch.pi")
CLOCKS = words("time.time time.mktime calendar.timegm .timestamp")

PYTHON_RESULTS = by_name(
    float64="builtins.float random.random random.uniform random.gauss keras.backend.epsilon",
    int64="""builtins.int builtins.len builtins.ord math.floor math.ceil random.randint
    random.randrange""",
    bool="builtins.bool",
    str="builtins.str os.path.join",
    complex="builtins.complex",
)

SAME_DTYPE_ATTRIBUTES = words("T mT data iloc loc at iat flat")

TORCH_ONLY_METHODS = words("""
    float double half bfloat16 long int bool byte to type type_as cuda cpu detach unsqueeze permute
    contiguous clone masked_fill expand softmax sigmoid
""")
"""A value of unknown kind that has one of these methods is a torch tensor."""
