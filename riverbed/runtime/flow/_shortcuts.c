// The commonest cases of the commonest hooks, without the cost of a Python frame. For CPython.
//
// No rule lives here. Each function is bound to the Python hook that it stands for, and leaves to
// it whatever it does not recognise. It keeps to the stable ABI, and to names that 3.9 has, since
// the app's interpreter need not be the one that Hushkit was built for.

#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#define IS(value, kind) ((PyObject *)Py_TYPE(value) == (PyObject *)(kind))
#define CALL(function, ...) PyObject_CallFunctionObjArgs(function, __VA_ARGS__, NULL)
#define UNTYPED(function) ((PyCFunction)(void (*)(void))(function))

// What the Python shares, under its own names. Until then each is None.
#define SHARED(X) \
    X(FunctionType) X(MethodType) X(GeneratorType) X(Disguised) X(TaintedStr) X(TaintedBytes) \
    X(TaintedInt) X(ordinary) X(by_callee) X(by_kind) X(by_method) X(VARIES) X(prepare) \
    X(mark_fresh) X(mark_error) X(text_item) X(bytes_item)
#define DECLARE(name) PyObject *name;
static struct { SHARED(DECLARE) } py;
static PyObject *func_attribute, *name_attribute;

static PyObject *kept(PyObject *value) {
    Py_XINCREF(value);
    return value;
}

static bool is_clean_key(PyObject *key) {
    return PyUnicode_CheckExact(key) || PyLong_CheckExact(key);
}

static bool is_inert(PyObject *value) {
    return is_clean_key(value) || PyBytes_CheckExact(value) || value == Py_None ||
           PyBool_Check(value) || PyFloat_CheckExact(value);
}

static bool is_built_in(PyObject *value) {
    return PyList_CheckExact(value) || PyDict_CheckExact(value) || PyTuple_CheckExact(value) ||
           PyUnicode_CheckExact(value) || PyBytes_CheckExact(value);
}

static bool is_tainted_text(PyObject *value) {
    return IS(value, py.TaintedStr) || IS(value, py.TaintedBytes);
}

static bool is_tainted_scalar(PyObject *value) {
    return is_tainted_text(value) || IS(value, py.TaintedInt);
}

// A new reference, or NULL and no error: the Python hook will meet the same error, and judge it.
static PyObject *look_up(PyObject *table, PyObject *key) {
    PyObject *found = key ? PyDict_GetItemWithError(table, key) : NULL;
    if (!found) PyErr_Clear();
    return kept(found);
}

// Whether it is known to be neither a buffer nor a library's native object.
static bool is_ordinary(PyObject *value) {
    if (is_built_in(value) || is_tainted_scalar(value)) return true;
    PyObject *identity = PyLong_FromVoidPtr(Py_TYPE(value));
    PyObject *found = look_up(py.ordinary, identity);
    Py_XDECREF(identity);
    Py_XDECREF(found);
    return found != NULL;
}

static bool takes(Py_ssize_t count, Py_ssize_t wanted) {
    if (count != wanted) PyErr_Format(PyExc_TypeError, "this hook takes %zd arguments", wanted);
    return count == wanted;
}

static PyObject *remembered_rule(PyObject *callee) {
    if (IS(callee, &PyType_Type)) return look_up(py.by_callee, callee);
    bool is_bound = PyCFunction_Check(callee);
    PyObject *owner = is_bound ? PyCFunction_GetSelf(callee) : callee;
    PyObject *kind = (PyObject *)Py_TYPE(owner ? owner : Py_None);
    PyObject *entry = look_up(is_bound ? py.by_method : py.by_kind, kind);
    if (!entry || (!is_bound && entry != py.VARIES)) return entry;
    PyObject *key = entry == py.VARIES ? kept(callee) : PyObject_GetAttr(callee, name_attribute);
    PyObject *rule = look_up(entry == py.VARIES ? py.by_callee : entry, key);
    Py_XDECREF(key);
    Py_DECREF(entry);
    return rule;
}

static PyObject *prepare(PyObject *slow, PyObject *callee) {
    if (IS(callee, py.FunctionType)) return kept(callee);
    if (IS(callee, py.MethodType)) {
        PyObject *inner = PyObject_GetAttr(callee, func_attribute);
        if (!inner) return NULL;
        bool is_python = IS(inner, py.FunctionType);
        Py_DECREF(inner);
        return is_python ? kept(callee) : CALL(slow, callee);
    }
    PyObject *rule = remembered_rule(callee);
    if (!rule) return CALL(slow, callee);
    PyObject *prepared = rule == Py_None ? kept(callee) : CALL(py.MethodType, rule, callee);
    Py_DECREF(rule);
    return prepared;
}

static PyObject *inert(PyObject *Py_UNUSED(slow), PyObject *value) {
    return PyBool_FromLong(is_inert(value));
}

static PyObject *is_opaque(PyObject *slow, PyObject *value) {
    return is_ordinary(value) ? kept(Py_False) : CALL(slow, value);
}

// For `tainted`, `key_tainted` and `carries`, which differ only on other values.
static PyObject *tainted(PyObject *slow, PyObject *value) {
    if (is_tainted_scalar(value)) return kept(Py_True);
    return is_inert(value) ? kept(Py_False) : CALL(slow, value);
}

// A tuple is most often the arguments of a call.
static PyObject *carries(PyObject *slow, PyObject *value) {
    if (!PyTuple_CheckExact(value) || PyTuple_Size(value) > 3) return tainted(slow, value);
    for (Py_ssize_t at = 0; at < PyTuple_Size(value); at++) {
        PyObject *answer = tainted(slow, PyTuple_GetItem(value, at));
        int is_so = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
        if (is_so) return is_so < 0 ? NULL : kept(Py_True);
    }
    return kept(Py_False);
}

// For `twin`, `mark` and `chosen`, which differ only on other values.
static PyObject *twin(PyObject *slow, PyObject *value) {
    if (PyUnicode_CheckExact(value)) return CALL(py.TaintedStr, value);
    if (PyBytes_CheckExact(value)) return CALL(py.TaintedBytes, value);
    if (PyLong_CheckExact(value)) return CALL(py.TaintedInt, value);
    return value == Py_None || is_tainted_scalar(value) ? kept(value) : CALL(slow, value);
}

static PyObject *mark_fresh(PyObject *slow, PyObject *value) {
    if (!PyList_CheckExact(value) && !PyTuple_CheckExact(value)) return twin(slow, value);
    PyObject *parts = PySequence_List(value);
    for (Py_ssize_t at = 0; parts && at < PyList_Size(parts); at++) {
        PyObject *part = PyList_GetItem(parts, at);
        if (!PyUnicode_CheckExact(part) && !PyBytes_CheckExact(part)) {
            Py_DECREF(parts);
            return CALL(slow, value);
        }
        part = twin(slow, part);
        if (!part || PyList_SetItem(parts, at, part)) Py_CLEAR(parts);
    }
    if (!parts || PyList_CheckExact(value)) return parts;
    PyObject *whole = PyList_AsTuple(parts);
    Py_DECREF(parts);
    return whole;
}

static void mark_raised_error(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return;
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyErr_NormalizeException(&kind, &error, &traceback);
    PyObject *nothing = CALL(py.mark_error, error);
    if (nothing) {
        Py_DECREF(nothing);
        PyErr_Restore(kind, error, traceback);
        return;
    }
    // The error that could not be marked must not be seen.
    Py_XDECREF(kind);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

static PyObject *call_on_tainted(PyObject *method, PyObject *args, PyObject *keywords) {
    PyObject *result = PyObject_Call(method, args, keywords);
    if (!result) {
        mark_raised_error();
        return NULL;
    }
    // Most calls to `replace` and `strip` change nothing.
    PyObject *owner = PyCFunction_GetSelf(method);
    bool is_same = PyUnicode_CheckExact(result) && IS(owner, py.TaintedStr) &&
                   !PyUnicode_Compare(result, owner);
    PyObject *marked = is_same ? kept(owner) : mark_fresh(py.mark_fresh, result);
    Py_DECREF(result);
    return marked;
}

static PyMethodDef ON_TAINTED = {"call", UNTYPED(call_on_tainted), METH_VARARGS | METH_KEYWORDS, 0};

// Bound to a pair: the hook, which `prepare` makes needless here, and the method's name.
static PyObject *fetch(PyObject *pair, PyObject *owner) {
    PyObject *method = PyObject_GetAttr(owner, PyTuple_GetItem(pair, 1));
    if (!method || is_built_in(owner)) return method;
    PyObject *prepared = is_tainted_text(owner) ? PyCFunction_NewEx(&ON_TAINTED, method, NULL)
                                                : prepare(py.prepare, method);
    Py_DECREF(method);
    return prepared;
}

static PyObject *each(PyObject *slow, PyObject *iterable) {
    if (IS(iterable, py.GeneratorType) || is_ordinary(iterable)) return kept(iterable);
    return CALL(slow, iterable);
}

// The key is clean, and the container ordinary.
static PyObject *subscript(PyObject *container, PyObject *key) {
    if (!is_tainted_text(container)) return PyObject_GetItem(container, key);
    PyObject *native = PyUnicode_Check(container) ? py.text_item : py.bytes_item;
    PyObject *part = CALL(native, container, key);
    PyObject *marked = part ? twin(py.mark_fresh, part) : NULL;
    Py_XDECREF(part);
    return marked;
}

static PyObject *item(PyObject *slow, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 2)) return NULL;
    PyObject *container = args[0], *key = args[1];
    if (is_clean_key(key) && is_ordinary(container)) return subscript(container, key);
    return CALL(slow, container, key);
}

static PyObject *cut(PyObject *slow, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 3)) return NULL;
    PyObject *container = args[0], *start = args[1], *stop = args[2];
    bool is_clean = (start == Py_None || PyLong_CheckExact(start)) &&
                    (stop == Py_None || PyLong_CheckExact(stop));
    if (!is_clean || !is_ordinary(container)) return CALL(slow, container, start, stop);
    PyObject *bounds = PySlice_New(start, stop, NULL);
    PyObject *part = bounds ? subscript(container, bounds) : NULL;
    Py_XDECREF(bounds);
    return part;
}

static PyObject *store(PyObject *slow, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 3)) return NULL;
    PyObject *value = args[0], *container = args[1], *key = args[2];
    if (!is_clean_key(key) || !is_ordinary(container)) return CALL(slow, value, container, key);
    return PyObject_SetItem(container, key, value) ? NULL : kept(Py_None);
}

static PyObject *length_of_one(PyObject *slow, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 2)) return NULL;
    PyObject *value = args[1];
    bool is_tainted = is_tainted_text(value);
    if (!is_tainted && !is_built_in(value)) return CALL(slow, args[0], value);
    PyObject *size = PyLong_FromSsize_t(PyObject_Size(value));
    if (!size || !is_tainted) return size;
    PyObject *marked = CALL(py.TaintedInt, size);
    Py_DECREF(size);
    return marked;
}

static PyObject *type_of_one(PyObject *slow, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 2)) return NULL;
    PyTypeObject *kind = IS(args[1], py.TaintedStr) ? &PyUnicode_Type : Py_TYPE(args[1]);
    if (PyType_IsSubtype(kind, (PyTypeObject *)py.Disguised)) return CALL(slow, args[0], args[1]);
    return kept((PyObject *)kind);
}

static PyObject *field(PyObject *slow, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 3)) return NULL;
    PyObject *value = args[0], *convert = args[1], *specification = args[2];
    bool is_bare = convert == Py_None && PyUnicode_CheckExact(specification) &&
                   !PyUnicode_GetLength(specification);
    if (is_bare && (PyUnicode_CheckExact(value) || IS(value, py.TaintedStr))) return kept(value);
    return CALL(slow, value, convert, specification);
}

static PyObject *concatenate(PyObject *Py_UNUSED(slow), PyObject *const *args, Py_ssize_t count) {
    bool is_clean = true;
    PyObject *text = PyUnicode_FromString("");
    for (Py_ssize_t at = 0; text && at < count; at++) {
        is_clean &= PyUnicode_CheckExact(args[at]);
        PyObject *longer = PyUnicode_Concat(text, args[at]);
        Py_DECREF(text);
        text = longer;
    }
    PyObject *whole = text && !is_clean ? twin(py.mark_fresh, text) : kept(text);
    Py_XDECREF(text);
    return whole;
}

// Bound to a pair: the hook, and the bare operator.
static PyObject *operate(PyObject *pair, PyObject *const *args, Py_ssize_t count) {
    if (!takes(count, 2)) return NULL;
    bool is_clean = is_inert(args[0]) && is_inert(args[1]);
    return CALL(PyTuple_GetItem(pair, is_clean), args[0], args[1]);
}

static PyMethodDef SHORTCUTS[] = {
    {"prepare", prepare, METH_O, NULL},
    {"inert", inert, METH_O, NULL},
    {"is_opaque", is_opaque, METH_O, NULL},
    {"tainted", tainted, METH_O, NULL},
    {"key_tainted", tainted, METH_O, NULL},
    {"carries", carries, METH_O, NULL},
    {"twin", twin, METH_O, NULL},
    {"mark", twin, METH_O, NULL},
    {"chosen", twin, METH_O, NULL},
    {"mark_fresh", mark_fresh, METH_O, NULL},
    {"fetch", fetch, METH_O, NULL},
    {"each", each, METH_O, NULL},
    {"item", UNTYPED(item), METH_FASTCALL, NULL},
    {"cut", UNTYPED(cut), METH_FASTCALL, NULL},
    {"store", UNTYPED(store), METH_FASTCALL, NULL},
    {"length_of_one", UNTYPED(length_of_one), METH_FASTCALL, NULL},
    {"type_of_one", UNTYPED(type_of_one), METH_FASTCALL, NULL},
    {"field", UNTYPED(field), METH_FASTCALL, NULL},
    {"concatenate", UNTYPED(concatenate), METH_FASTCALL, NULL},
    {"operate", UNTYPED(operate), METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *target;
    if (!PyArg_ParseTuple(args, "sO", &name, &target)) return NULL;
    for (PyMethodDef *shortcut = SHORTCUTS; shortcut->ml_name; shortcut++)
        if (!strcmp(name, shortcut->ml_name)) return PyCFunction_NewEx(shortcut, target, NULL);
    return PyErr_Format(PyExc_LookupError, "there is no shortcut for %s", name);
}

// For good, since finalisers call the hooks until the very end.
static PyObject *share(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "sO", &name, &value)) return NULL;
#define TAKE(slot) \
    if (!strcmp(name, #slot)) return py.slot = kept(value), kept(Py_None);
    SHARED(TAKE)
    return PyErr_Format(PyExc_LookupError, "no shortcut uses %s", name);
}

static PyMethodDef FUNCTIONS[] = {
    {"bind", bind, METH_VARARGS, NULL},
    {"share", share, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "_shortcuts", .m_methods = FUNCTIONS};

PyMODINIT_FUNC PyInit__shortcuts(void) {
#define CLEAR(slot) py.slot = Py_None;
    SHARED(CLEAR)
    func_attribute = PyUnicode_InternFromString("__func__");
    name_attribute = func_attribute ? PyUnicode_InternFromString("__name__") : NULL;
    return name_attribute ? PyModuleDef_Init(&MODULE) : NULL;
}
