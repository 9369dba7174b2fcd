import socket
import subprocess

GPU_FLAGS = ["--network=host", "--device=/dev/kfd", "--device=/dev/dri", "--group-add=video"]


def test_a_container_sees_the_gpu_and_a_socket_of_the_test(docker_engine, tmp_path):
    code = (
        "import socket; open('/dev/kfd'); open('/dev/dri/renderD128');"
        "s = socket.socket(socket.AF_UNIX); s.connect('/w/s'); s.send(b'hello')"
    )
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as server:
        flags = [*GPU_FLAGS, f"--volume={tmp_path}:/w"]
        docker_engine.docker("run", "--rm", *flags, docker_engine.image, "python3", "-c", code)
        with server.accept()[0] as connection:
            assert connection.recv(5) == b"hello"
    subprocess.run(docker_engine.seeing_the_gpu(["test", "-c", "/dev/kfd"]), check=True)


def test_an_image_is_pulled_from_the_registry(docker_engine):
    image = docker_engine.pullable_image
    assert "Pull complete" in docker_engine.docker("pull", image).stdout
    done = docker_engine.docker("run", "--rm", *GPU_FLAGS, image, "sh", "-c", "ls /dev/kfd")
    assert done.stdout == "/dev/kfd\n"
