"""A kubelet device plug-in for the stand-in GPUs: ``python device_plugin.py SOCKETS ROCM COUNT``.

A pod that is given N of them gets /dev/kfd, N render nodes, and ROCM/N as its /opt/rocm.
The few protobuf messages are written out here, which spares a compiler.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc


def field(number, *parts):
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    length = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([number << 3 | 2, *length]) + body


def serve(sockets, rocm, count):
    def list_and_watch(*_):
        yield b"".join(field(1, field(1, f"gpu{n}"), field(2, "Healthy")) for n in range(count))
        threading.Event().wait()

    def allocate(request, _):
        given = [n for n in range(count) if f"gpu{n}".encode() in request]
        nodes = ["/dev/kfd", *(f"/dev/dri/renderD{128 + n}" for n in given)]
        devices = [field(3, field(1, n), field(2, "/dev/null"), field(3, "rw")) for n in nodes]
        mount = field(2, field(1, "/opt/rocm"), field(2, f"{rocm}/{len(given)}"))
        return field(1, mount, *devices)

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), handlers=[handler])
    server.add_insecure_port(f"unix://{sockets}/amd.sock")
    server.start()
    kubelet = grpc.insecure_channel(f"unix://{sockets}/kubelet.sock")
    registration = field(1, "v1beta1") + field(2, "amd.sock") + field(3, "amd.com/gpu")
    kubelet.unary_unary("/v1beta1.Registration/Register")(registration, wait_for_ready=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]))
