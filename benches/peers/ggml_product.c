// ggml's product of several copies of one matrix with the same activations, on one thread. `product.py` builds this.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    struct ggml_context *weights, *values;
    ggml_backend_buffer_t buffers[2];
    ggml_backend_t backend;
    ggml_backend_graph_plan_t plan;
    struct ggml_tensor *last;
} Product;

static ggml_backend_buffer_type_t repacking(ggml_backend_dev_t cpu) {
    ggml_backend_dev_get_extra_bufts_t extra = (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(cpu), "ggml_backend_dev_get_extra_bufts");
    for (ggml_backend_buffer_type_t *type = extra(cpu); *type; type++) {
        if (!strcmp(ggml_backend_buft_name(*type), "CPU_REPACK")) return *type;
    }
    return ggml_backend_cpu_buffer_type();
}

static void ignore(enum ggml_log_level level, const char *text, void *data) {}

void product_free(Product *product) {
    if (product->plan) ggml_backend_graph_plan_free(product->backend, product->plan);
    for (int index = 0; index < 2; index++) ggml_backend_buffer_free(product->buffers[index]);
    ggml_free(product->weights);
    ggml_free(product->values);
    ggml_backend_free(product->backend);
    free(product);
}

// It gives null if ggml cannot do this product in that kind of buffer.
Product *product_new(int type, int repacks, const void *w, int rows, int columns, int copies, const float *x, int count) {
    ggml_log_set(ignore, NULL);
    Product *product = calloc(1, sizeof *product);
    const struct ggml_init_params room = {(copies + 2) * ggml_tensor_overhead() + ggml_graph_overhead(), NULL, true};
    product->weights = ggml_init(room);
    product->values = ggml_init(room);
    product->backend = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(product->backend, 1);

    struct ggml_cgraph *graph = ggml_new_graph(product->values);
    struct ggml_tensor *input = ggml_new_tensor_2d(product->values, GGML_TYPE_F32, columns, count);
    for (int copy = 0; copy < copies; copy++) {
        product->last = ggml_mul_mat(product->values, ggml_new_tensor_2d(product->weights, type, columns, rows), input);
        ggml_build_forward_expand(graph, product->last);
    }
    ggml_backend_dev_t cpu = ggml_backend_get_device(product->backend);
    product->buffers[0] = ggml_backend_alloc_ctx_tensors_from_buft(
        product->weights, repacks ? repacking(cpu) : ggml_backend_cpu_buffer_type());
    product->buffers[1] = ggml_backend_alloc_ctx_tensors(product->values, product->backend);
    if ((repacks && !product->last->src[0]->extra) || !ggml_backend_dev_supports_op(cpu, product->last)) {
        product_free(product);
        return NULL;
    }
    for (struct ggml_tensor *one = ggml_get_first_tensor(product->weights); one;
         one = ggml_get_next_tensor(product->weights, one)) {
        ggml_backend_tensor_set(one, w, 0, ggml_nbytes(one));
    }
    ggml_backend_tensor_set(input, x, 0, ggml_nbytes(input));
    product->plan = ggml_backend_graph_plan_create(product->backend, graph);
    return product;
}

// It gives the last product.
const float *product_run(Product *product) {
    ggml_backend_graph_plan_compute(product->backend, product->plan);
    return product->last->data;
}
