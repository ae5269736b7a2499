/* Compares the cells of Python state with what a recorded call started from. Holds the GIL.

   guards/cells.py writes the table and has the same two enumerations. */
#include <stdlib.h>

#include "kernel.h"

typedef void *Object;

static struct {
    void (*incref)(Object), (*decref)(Object), (*clear_error)(void);
    Object (*attribute)(Object, Object), (*call)(Object, ...);
    int (*compare)(Object, Object, int);
    Object (*dict_item)(Object, Object);
    int (*dict_next)(Object, intptr_t *, Object *, Object *);
    intptr_t (*dict_size)(Object), (*list_size)(Object);
    Object (*list_item)(Object, intptr_t);
    int (*list_append)(Object, Object);
    intptr_t (*tuple_size)(Object);
    Object (*tuple_item)(Object, intptr_t);
    double (*as_double)(Object);
    Object (*error)(void);
    int (*error_matches)(Object);
    int64_t header_bytes, dict_version_at; /* the second is 0 where dicts have no version */
    Object array_type, exception_type;
} python;

void rl_bind(const void *table) { __builtin_memcpy(&python, table, sizeof python); }

/* The fields that NumPy's binary interface puts after an array's object header. */
typedef struct {
    char *data;
    int ndim;
    intptr_t *shape, *strides;
    void *base, *dtype;
    int flags;
} Array;

#define ARRAY(object) ((Array *)((char *)(object) + python.header_bytes))
#define TYPE(object) (((Object *)((char *)(object) + python.header_bytes))[-1])
#define IS_WRITEABLE 0x400
#define PY_EQUAL 2

void rl_addresses(Object arrays, char **table) {
    for (intptr_t i = 0, count = python.list_size(arrays); i < count; i++)
        table[i] = ARRAY(python.list_item(arrays, i))->data;
}

enum { CONSTANT, CALL_ITSELF, OWNER, ITEM, ATTRIBUTE, LIST_ITEM, TUPLE_ITEM, APPLY, SLOT };
enum { ANY, IS, EQUAL, SAME_FLOAT, LIVE, TYPE_IS, DISTINCT, SAME_AS, LIST_SIZE, TUPLE_SIZE, KEYS, PLACE };

typedef struct {
    int64_t read, owner, key, test, expected, detail;
    uint64_t version; /* of the dict in which it last found its `item`, or its keys */
    Object item;
} Cell;
typedef struct { int64_t is_written; } Input;
typedef struct { char *start, *end; } Span;
typedef struct {
    int64_t cells, inputs, exports, buckets;
    Object missing;
    Cell table[]; /* followed by the inputs, and the numbers of the cells to export */
} Guard;

static Object owned(Object object) {
    if (object) python.incref(object);
    return object;
}

/* No two states of any dicts have the same one, unless it is 0. */
static uint64_t version_of(Object dict) {
    return python.dict_version_at ? *(uint64_t *)((char *)dict + python.dict_version_at) : 0;
}

/* The first three kinds of read give no reference of their own. */
static Object read_cell(Cell *cell, Object *values, Object call) {
    Object key = (Object)cell->key;
    switch (cell->read) {
    case CONSTANT: return key;
    case CALL_ITSELF: return call;
    case OWNER: return values[cell->owner];
    case ITEM: {
        uint64_t version = version_of(values[cell->owner]);
        if (!version || version != cell->version)
            cell->item = python.dict_item(values[cell->owner], key), cell->version = version;
        return owned(cell->item);
    }
    case SLOT: return owned(*(Object *)((char *)values[cell->owner] + cell->key));
    case ATTRIBUTE: return python.attribute(values[cell->owner], key);
    case LIST_ITEM: return owned(python.list_item(values[cell->owner], cell->key));
    case TUPLE_ITEM: return owned(python.tuple_item(values[cell->owner], cell->key));
    default: return python.call(key, values[cell->owner], (Object)0);
    }
}

static int is_equal(Object a, Object b) {
    return a == b || (TYPE(a) == TYPE(b) && python.compare(a, b, PY_EQUAL) == 1);
}

/* `detail` says that the keys are strings or integers, whose identity does not matter. */
static int has_keys(Object dict, Cell *cell) {
    uint64_t version = version_of(dict);
    if (version && version == cell->version) return 1;
    intptr_t position = 0, count = python.dict_size(dict);
    Object key, keys = (Object)cell->expected;
    if (count != python.tuple_size(keys)) return 0;
    for (intptr_t i = 0; i < count && python.dict_next(dict, &position, &key, 0); i++) {
        Object expected = python.tuple_item(keys, i);
        if (key != expected && !(cell->detail && is_equal(key, expected))) return 0;
    }
    cell->version = version;
    return 1;
}

/* Objects that were different must not have become one. */
static int is_new(Object *seen, int64_t buckets, Object object) {
    uint64_t at = (uintptr_t)object * 0x9e3779b97f4a7c15u >> 32;
    for (; seen[at &= buckets - 1]; at++)
        if (seen[at] == object) return 0;
    seen[at] = object;
    return 1;
}

/* An input reaches as far as the arrays in it do. */
static int is_in_place(const Array *array, const Cell *cell, const Input *inputs, Span *spans) {
    int64_t input = cell->expected >> 8;
    char *start = array->data - cell->detail, *end = array->data + (cell->expected & 255);
    if (inputs[input].is_written && !(array->flags & IS_WRITEABLE)) return 0;
    for (int dim = 0; dim < array->ndim; dim++) end += (array->shape[dim] - 1) * array->strides[dim];
    if (!spans[input].start) spans[input].start = start;
    if (end > spans[input].end) spans[input].end = end;
    return spans[input].start == start;
}

static int are_apart(Span *spans, int64_t count) {
    for (int64_t gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (int64_t i = gap; i < count; i++) {
            Span moving = spans[i];
            int64_t j = i;
            for (; j >= gap && spans[j - gap].start > moving.start; j -= gap) spans[j] = spans[j - gap];
            spans[j] = moving;
        }
        if (gap == 1) break;
    }
    for (int64_t i = 1; i < count; i++)
        if (spans[i].start < spans[i - 1].end) return 0;
    return 1;
}

/* An ordinary error only means that a cell differs. Any other, such as Ctrl-C, reaches the caller. */
static int is_interrupted(void) {
    if (!python.error()) return 0;
    if (!python.error_matches(python.exception_type)) return 1;
    python.clear_error();
    return 0;
}

/* Returns -1 and fills `found` if all is as it was. Otherwise it returns the first cell that
   differs, or the number of cells if tensors have begun to overlap. */
int64_t rl_check(Guard *guard, Object call, Object found) {
    const Input *inputs = (const Input *)(guard->table + guard->cells);
    const int64_t *exports = (const int64_t *)(inputs + guard->inputs);
    Object *values = calloc(guard->cells + guard->buckets + 2 * guard->inputs, sizeof(Object));
    if (!values) return 0;
    Object *seen = values + guard->cells;
    Span *spans = (Span *)(seen + guard->buckets);
    int64_t at = 0;
    for (int holds = 1; at < guard->cells; at++) {
        Cell *cell = guard->table + at;
        Object value = read_cell(cell, values, call), expected = (Object)cell->expected;
        int stops = !value && is_interrupted();
        values[at] = value = value ? value : owned(guard->missing);
        if (stops) break;
        switch (cell->test) {
        case IS: holds = value == expected; break;
        case EQUAL: holds = is_equal(value, expected); break;
        case SAME_FLOAT:
            holds = TYPE(value) == expected &&
                    (union { double real; int64_t bits; }){python.as_double(value)}.bits == cell->detail;
            break;
        case LIVE: holds = TYPE(value) == expected && (python.as_double(value) == 0) == cell->detail; break;
        case TYPE_IS: holds = TYPE(value) == expected; break;
        case DISTINCT: holds = TYPE(value) == expected && is_new(seen, guard->buckets, value); break;
        case SAME_AS: holds = value == values[cell->detail]; break;
        case LIST_SIZE: holds = python.list_size(value) == cell->detail; break;
        case TUPLE_SIZE: holds = python.tuple_size(value) == cell->detail; break;
        case KEYS: holds = has_keys(value, cell); break;
        case PLACE:
            holds = TYPE(value) == python.array_type && is_in_place(ARRAY(value), cell, inputs, spans);
            break;
        }
        if (!holds) break;
    }
    int64_t result = at == guard->cells && are_apart(spans, guard->inputs) ? -1 : at;
    if (is_interrupted()) result = 0;
    for (int64_t i = 0; result < 0 && i < guard->exports; i++)
        python.list_append(found, values[exports[i]]);
    for (int64_t i = 0; i <= at && i < guard->cells; i++)
        if (guard->table[i].read > OWNER) python.decref(values[i]);
    free(values);
    return result;
}
