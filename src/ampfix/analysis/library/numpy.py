"""The dtypes that pandas, scikit-learn and the image libraries give."""

from ampfix.analysis.library.dtypes import by_name
from ampfix.analysis.library.names import words

GENERATORS = {
    "numpy.random.default_rng": "numpy.random.Generator",
    "numpy.random.Generator": "numpy.random.Generator",
    "numpy.random.RandomState": "numpy.random",
}
"""What makes a random generator, with the heading of its methods' records."""


SAME_METHODS = words("dropna drop head tail sample reset_index sort_values sort_index abs")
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
