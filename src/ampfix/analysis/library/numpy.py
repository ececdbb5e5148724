"""The dtypes that NumPy, pandas, scikit-learn and the image libraries give."""

from ampfix.analysis.library.dtypes import by_name
from ampfix.analysis.library.names import words

DTYPE_POSITION = {
    **dict.fromkeys(words("zeros ones empty identity loadtxt genfromtxt frombuffer fromfile"), 1),
    **dict.fromkeys(words("array asarray asanyarray ascontiguousarray fromstring fromiter"), 1),
    **dict.fromkeys(words("zeros_like ones_like empty_like ndarray memmap"), 1),
    **dict.fromkeys(words("full full_like"), 2),
    **dict.fromkeys(words("eye arange tri"), 3),
}

FIXED = by_name(
    float64="""zeros ones empty eye identity tri ndarray linspace logspace geomspace loadtxt
    genfromtxt frombuffer fromfile fromstring interp cov corrcoef polyfit hanning hamming blackman
    fft.fftfreq fft.rfftfreq""",
    int64="""argmax argmin argsort argwhere argpartition nonzero flatnonzero digitize searchsorted
    count_nonzero indices triu_indices tril_indices unravel_index ravel_multi_index lexsort""",
    bool="""isnan isinf isfinite isin in1d isclose equal not_equal greater less greater_equal
    less_equal logical_and logical_or logical_not logical_xor any all""",
    complex="fft.fft fft.ifft fft.rfft fft.fft2 fft.ifft2 fft.rfft2 fft.fftn fft.ifftn fft.rfftn",
)

RANDOM = by_name(
    float64="""rand randn random random_sample ranf sample normal uniform standard_normal beta gamma
    exponential laplace lognormal multivariate_normal dirichlet chisquare logistic triangular""",
    int64="randint integers random_integers binomial poisson multinomial geometric",
)
GENERATORS = words("numpy.random.default_rng numpy.random.RandomState numpy.random.Generator")

SAME = words("""
    array asarray asanyarray ascontiguousarray asfortranarray copy reshape ravel squeeze expand_dims
    transpose swapaxes moveaxis rollaxis flip fliplr flipud rot90 roll tile repeat pad take
    take_along_axis delete sort unique diag diagonal tril triu atleast_1d atleast_2d atleast_3d
    broadcast_to split array_split hsplit vsplit zeros_like ones_like empty_like full_like resize
    round around floor ceil negative square sign nan_to_num cumsum cumprod diff conj fft.fftshift
    fft.ifftshift insert
""")
"""Functions whose result has the dtype of their first argument."""

REDUCTIONS = words("sum prod max min amax amin nanmax nanmin nansum trace")
FLOAT_REDUCTIONS = words("mean std var median average nanmean nanstd percentile linalg.norm")
FLOATING = words("""
    sqrt exp expm1 log log2 log10 log1p sin cos tan tanh sinh cosh arcsin arccos arctan deg2rad
    rad2deg radians degrees linalg.inv linalg.pinv linalg.cholesky gradient
""")
JOINS = words("concatenate stack vstack hstack dstack column_stack row_stack block")
BINARY = words("add subtract multiply power maximum minimum dot matmul outer kron append clip mod")
FLOAT_BINARY = words("divide true_divide arctan2 hypot")

SAME_METHODS = words("""
    reshape ravel flatten squeeze transpose swapaxes copy repeat take clip round cumsum diagonal
    toarray todense dropna drop head tail sample reset_index sort_values sort_index abs
""")
PANDAS_METHODS = words("to_numpy dropna fillna reset_index sort_values")

SKLEARN_TRANSFORMS = by_name(
    floating="""StandardScaler MinMaxScaler RobustScaler MaxAbsScaler Normalizer PCA TruncatedSVD
    SimpleImputer PolynomialFeatures QuantileTransformer PowerTransformer scale normalize
    minmax_scale""",
    float64="OneHotEncoder OrdinalEncoder TfidfVectorizer TfidfTransformer compute_class_weight "
    "compute_sample_weight",
    int64="LabelEncoder LabelBinarizer MultiLabelBinarizer CountVectorizer label_binarize",
)
SKLEARN_TARGETS = by_name(
    int64="""make_classification make_moons make_blobs make_circles load_iris load_digits load_wine
    load_breast_cancer""",
    float64="make_regression make_friedman1 load_diabetes load_boston fetch_california_housing",
)
"""Data sets by the dtype of their targets. Their features are float64."""

IMAGES = words("cv2.imread cv2.imdecode imageio.imread skimage.io.imread")
IMAGE_OPERATIONS = words("""
    cv2.resize cv2.cvtColor cv2.flip cv2.warpAffine cv2.copyMakeBorder cv2.GaussianBlur
""")
OTHER_COMPLEX = words("librosa.stft librosa.cqt scipy.signal.hilbert scipy.fft.fft scipy.fft.rfft")
